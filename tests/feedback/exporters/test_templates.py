"""What filling in a template does in every LMS, judged by the LMS's records after the upload."""

import csv
import io

import openpyxl
import pytest

from metalearn import InputError, feedback as fb
from metalearn.feedback.workflow.adjusting import adjust
from metalearn.feedback.workflow.release.releasing import release_question

from .checkers import Blackboard, Brightspace, Canvas, Moodle, User, saved
from .conftest import USERS, hand_in, work

ITEMS = {"501": ("Lab 1", 5), "502": ("Lab 2 (part A)", 5), "503": ("Exam", 10)}
BEFORE = {("s03", "501"): "1", ("s04", "501"): "2", ("s01", "502"): "4", ("s02", "502"): "1"}
LAB_1 = {("s01", "501"): "3", ("s02", "501"): "5"}
WITH_COLUMNS = pytest.mark.parametrize("kind", [Canvas, Brightspace, Blackboard])
EACH = pytest.mark.parametrize("kind", [Canvas, Moodle, Brightspace, Blackboard])


def workbook(rows):
    """As a spreadsheet saves it, with numbers for whatever looks like one."""
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append([float(c) if c.replace(".", "").isdigit() else c for c in row])
    book.save(file := io.BytesIO())
    return file.getvalue()


def is_id(cell):
    return cell in {user.number for user in USERS}


def with_commas(rows):
    return [[c.replace(".", ",") if c.replace(".", "").isdigit() else c for c in r] for r in rows]


SAVED = {
    "semicolons": lambda rows: saved(with_commas(rows), "utf-8-sig", delimiter=";"),
    "tabs": lambda rows: saved(rows, delimiter="\t", lineterminator="\n"),
    "Unicode text": lambda rows: saved(rows, "utf-16", delimiter="\t"),
    "quoted": lambda rows: saved(rows, quoting=csv.QUOTE_ALL),
    "title and empty rows": lambda rows: saved([["Grades"], [], *rows, [""] * len(rows[0]), []]),
    "empty columns": lambda rows: saved([[*row, "", ""] for row in rows]),
    "sorted": lambda rows: saved([rows[0], *reversed(rows[1:])]),
    "xlsx": workbook,
    "pandas": lambda rows: saved([[f"{c}.0" if is_id(c) else c for c in row] for row in rows]),
}


@pytest.fixture
def upload(export):
    def upload(course, lms, template=None, **arguments):
        format = type(lms).__name__.lower()
        content, warnings = export(course, format, template or lms.download(), **arguments)
        lms.load(content)
        return warnings

    return upload


@EACH
def test_finished_scores_arrive_and_nothing_else_changes(kind, lab, upload):
    lms = kind(USERS, ITEMS, BEFORE)
    template = lms.download()
    lms.grades |= (meanwhile := {("s01", "502"): "5", ("s04", "501"): "3"})
    warnings = upload(lab, lms, template)
    assert lms.grades == BEFORE | meanwhile | LAB_1
    assert "unfinished, and so without a score (1): Student Three (00503)" in warnings
    assert "matched" not in warnings
    assert "rescaled" not in warnings


@EACH
def test_the_rows_without_work_are_named(kind, lab, tmp_path):
    (path := tmp_path / "grades.csv").write_bytes(kind(USERS, ITEMS).download())
    summary = fb.export(lab, tmp_path / "out", format=kind.__name__.lower(), template=path).summary
    counts, _, rows = summary.partition(" Rows that matched no work, and stay as they are (1): ")
    assert counts.startswith("2 scores in ")
    assert "Four" in rows


@EACH
@pytest.mark.parametrize("form", SAVED)
def test_a_template_that_a_spreadsheet_saved_gives_the_same_grades(kind, form, lab, upload):
    lms = kind(USERS, ITEMS, BEFORE)
    warnings = upload(lab, lms, SAVED[form](lms.rows()))
    assert lms.grades == BEFORE | LAB_1
    assert "matched" not in warnings
    assert "rescaled" not in warnings


@EACH
def test_a_template_in_another_encoding_needs_its_name(kind, lab, upload):
    lms = kind(USERS, ITEMS)
    with pytest.raises(InputError, match="name its encoding"):
        upload(lab, lms, saved(lms.rows(), "cp1252"))
    with pytest.raises(InputError, match="encoding"):
        upload(lab, lms, encoding="no such")
    upload(lab, lms, saved(lms.rows(), "cp1252"), encoding="cp1252")
    assert lms.grades == LAB_1


def test_blackboards_xls_is_text_in_utf_16(lab, upload):
    lms = Blackboard(USERS, ITEMS)
    template = saved(lms.rows(), "utf-16", delimiter="\t", quoting=csv.QUOTE_ALL)
    upload(lab, lms, template, name="gc_CS1_fullgc.xls")
    assert lms.grades == LAB_1


@WITH_COLUMNS
def test_each_question_goes_to_its_title_and_a_gap_keeps_its_grade(kind, lab, upload):
    hand_in(lab, "lab_2 (Part A)", work("00501", None), work("00503", 4))
    hand_in(lab, "Quiz", work("00501", 2))
    warnings = upload(lab, lms := kind(USERS, ITEMS, BEFORE))
    assert lms.grades == BEFORE | LAB_1 | {("s03", "502"): "4"}
    assert "no column has their title (1): Quiz" in warnings
    with pytest.raises(InputError, match=r"titled 'Quiz'\. Name the column.*'Exam'"):
        upload(lab, lms, question=["Lab 1", "Quiz"])


@WITH_COLUMNS
def test_a_named_column_takes_the_total_of_the_chosen_questions(kind, lab, upload):
    hand_in(lab, "Part 2", work("00501", 4), work("00503", 4))
    with pytest.raises(InputError, match="several questions"):
        upload(lab, lms := kind(USERS, ITEMS), column="exam")
    warnings = upload(lab, lms, column="exam", question=["Lab 1", "Part 2"])
    assert lms.grades == {("s01", "503"): "7", ("s02", "503"): "5"}
    assert "Part 2: no submission, which adds 0 to the total (1): Élève Two" in warnings
    warnings = upload(lab, lms, column="Exam", question="Part 2", scale="keep")
    assert "replaces another grade (1): Student One (00501) from 7 to 4" in warnings


@WITH_COLUMNS
def test_a_total_is_no_column_and_twins_are_told_apart_by_their_header(kind, lab, upload):
    lms = kind(USERS, {"501": ("Lab 1", 5), "502": ("Lab 1", 5.0)})
    for title in ("Total", "Current Score", "Notes", "Username"):
        with pytest.raises(InputError, match="has no column for points"):
            upload(lab, lms, column=title)
    with pytest.raises(InputError, match="several columns titled 'Lab 1'"):
        upload(lab, lms)
    upload(lab, lms, column=[name for name in lms.rows()[0] if "Lab 1" in name][1])
    assert lms.grades == {("s01", "502"): "3", ("s02", "502"): "5"}


@EACH
def test_students_are_found_by_login_or_email_and_the_rest_are_listed(kind, empty, upload):
    strangers = [work(f"x{n}", 4) for n in range(12)]
    by_login = work("S01", 3, email="s01@example.edu" * (kind is Moodle))
    hand_in(empty, "Lab 1", by_login, work("s02@Example.edu", 5), *strangers)
    warnings = upload(empty, lms := kind(USERS, ITEMS))
    assert lms.grades == LAB_1
    assert f"matched no row, or several (12): {'; '.join(w[0] for w in strangers)}" in warnings


def test_a_foreign_number_does_not_reach_another_student(empty, upload):
    hand_in(empty, "Lab 1", work("102", 3, name="Student One"), work("103", 2, name="Nobody Here"))
    warnings = upload(empty, lms := Canvas(USERS, ITEMS))
    assert lms.grades == {("s01", "501"): "3"}
    assert "only by name (1): Student One (102) as One, Student" in warnings
    assert "Nobody Here (103), as that ID belongs to Three, Student" in warnings


def test_an_id_in_two_columns_goes_by_the_column_that_has_the_rest_of_the_class(empty, upload):
    users = [User("8", "7", "s01", "", ""), User("1", "8", "s02", "", "")]
    hand_in(empty, "Lab 1", work("7", 3), work("8", 5))
    upload(empty, lms := Canvas(users, ITEMS))
    assert lms.grades == LAB_1


def test_namesakes_are_not_guessed_at_and_lost_zeros_are_reported(empty, upload):
    users = [*USERS, User("105", "00505", "s05", "Student", "Four")]
    hand_in(empty, "Lab 1", work("501", 3), work("x", 5, name="Student Four"))
    warnings = upload(empty, lms := Canvas(users, ITEMS))
    assert lms.grades == {("s01", "501"): "3"}
    assert "without leading zeros (1): 501 as One, Student" in warnings
    assert "or several (1): Student Four (x)" in warnings


@pytest.mark.parametrize(("cell", "reason"), [("EX", "excused"), ("N/A", "assigned it to them")])
def test_a_student_who_does_not_owe_the_work_gets_no_grade(lab, upload, cell, reason):
    warnings = upload(lab, lms := Canvas(USERS, ITEMS, {("s01", "501"): cell}))
    assert lms.grades == LAB_1 | {("s01", "501"): cell}
    assert f"{reason} (1): Student One" in warnings


@WITH_COLUMNS
def test_a_kept_grade_loses_the_decimal_comma_that_a_spreadsheet_gave_it(kind, lab, upload):
    hand_in(lab, "Exam", work("00501", 4))
    lms = kind(USERS, ITEMS, {("s02", "503"): "7.5"})
    upload(lab, lms, SAVED["semicolons"](lms.rows()), scale="keep")
    assert lms.grades == LAB_1 | {("s01", "503"): "4", ("s02", "503"): "7.5"}


@EACH
def test_a_name_is_not_written_as_a_formula(kind, empty, export):
    hand_in(empty, "Lab 1", work("a@example.edu", 3))
    lms = kind([User("1", "2", "a", "=1+1", "@SUM(1)")], ITEMS)
    content, _ = export(empty, kind.__name__.lower(), lms.download())
    cells = [cell for row in csv.reader(io.StringIO(content.decode())) for cell in row]
    assert "3" in cells
    assert not [cell for cell in cells if cell.startswith(("=", "@"))]


@EACH
def test_a_score_is_sent_only_when_the_students_page_has_the_same(kind, lab, upload, export):
    release_question(lab, "Lab 1", None)
    adjust(lab, "Lab 1", "00501", points=0.25)
    with pytest.raises(InputError, match=r"Student One \(00501\) from 3 to 3.25.*Release again"):
        upload(lab, lms := kind(USERS, ITEMS))
    content, warnings = export(lab, "gradebook")
    assert (content.splitlines()[1][-4:], "from 3 to 3.25" in warnings) == (b",3,3", True)
    release_question(lab, "Lab 1", None)
    upload(lab, lms)
    assert lms.grades == LAB_1 | {("s01", "501"): "3.25"}


@EACH
def test_a_file_that_would_do_nothing_or_harm_is_refused(kind, lab, upload, export, tmp_path):
    lms, format = kind(USERS, ITEMS), kind.__name__.lower()
    with pytest.raises(InputError, match="give it as the template"):
        export(lab, format)
    with pytest.raises(InputError, match=kind.__name__):
        upload(lab, lms, b"student,score\ns01,3\n")
    with pytest.raises(InputError, match=r"(?s)no score to write.*matched no row"):
        upload(lab, kind(USERS[3:], ITEMS))
    with pytest.raises(InputError, match="would overwrite"):
        upload(lab, lms, name="out")
    fb.edit_rubric(lab, "Lab 1", base_points=0, options=[fb.RubricOption("a", "Off by one")])
    with pytest.raises(InputError, match="gives no points"):
        upload(lab, lms)
    assert (tmp_path / "out").read_bytes() == lms.download()


def test_the_lmss_number_counts_only_with_a_name_that_agrees(empty, upload):
    names = {"101": "Student Else", "102": "Élève M. Two", "103": "Jie Ree", "00504": "Stu Four"}
    hand_in(empty, "Lab 1", *(work(key, 3, name=name) for key, name in names.items()))
    warnings = upload(empty, lms := Canvas(USERS, ITEMS))
    assert "Student Else (101), as that ID belongs to One, Student" in warnings
    assert "Jie Ree (103), as that ID belongs to Three, Student" in warnings
    assert "part of the name (1): Stu Four (00504) as Four, Student" in warnings
    assert lms.grades == {("s02", "501"): "3", ("s04", "501"): "3"}


def test_ids_that_could_be_a_sheets_row_numbers_get_no_grade(empty, upload):
    hand_in(empty, "Lab 1", work("1", 3), work("2", 5))
    lms = Canvas([User(str(n), *user[1:]) for n, user in enumerate(USERS, 1)], ITEMS)
    with pytest.raises(InputError, match="1, as so small an id may only number the rows"):
        upload(empty, lms)


@WITH_COLUMNS
def test_ids_that_pandas_wrote_as_floats_go_back_as_the_lms_has_them(kind, empty, export):
    hand_in(empty, "Lab 1", work("1001", 3))
    rows = (lms := kind([User("71", "1001", "2001", "Pupil", "One")], ITEMS)).rows()
    floats = [[f"{c.lstrip('#')}.0" if c.lstrip("#").isdigit() else c for c in row] for row in rows]
    content, _ = export(empty, kind.__name__.lower(), saved(floats))
    lms.load(content)
    assert (lms.grades, b"1.0" in content) == ({("2001", "501"): "3"}, False)
    with pytest.raises(InputError, match=r"rounded the id '2.00E\+03'"):
        export(empty, kind.__name__.lower(), saved(floats).replace(b"2001.0", b"2.00E+03"))


@EACH
def test_another_maximum_is_refused_until_she_chooses(kind, lab, upload):
    lms = kind(USERS, {"501": ("Lab 1", 100)}, {("s01", "501"): "95"})
    with pytest.raises(InputError, match=r"out of 100, but the scores are out of 5.*--scale"):
        upload(lab, lms)
    upload(lab, lms, scale="rescale")
    assert lms.grades == {("s01", "501"): "60", ("s02", "501"): "100"}
    upload(lab, lms, scale="keep")
    assert lms.grades == LAB_1


def test_a_rubric_that_adds_points_is_out_of_the_most_that_it_gives(lab, upload):
    levels = [fb.RubricOption(k, k, "Level", "", n, True) for k, n in {"a": 8, "b": 10}.items()]
    fb.edit_rubric(lab, "Lab 1", base_points=0, options=levels)
    with pytest.raises(InputError, match="out of 100, but the scores can reach 10"):
        upload(lab, Canvas(USERS, {"501": ("Lab 1", 100)}))
    upload(lab, lms := Canvas(USERS, {"501": ("Lab 1", 10)}))
    assert lms.grades == {("s01", "501"): "8", ("s02", "501"): "0"}


def test_without_a_maximum_the_grades_in_the_column_tell_its_scale(lab, upload):
    lms = Canvas(USERS, ITEMS, {("s04", "501"): "95"})
    template = saved([row for row in lms.rows() if "Points" not in row[0]])
    for scale in (None, "rescale"):
        with pytest.raises(InputError, match=r"does not say what 'Lab 1' is out of.*grade of 95"):
            upload(lab, lms, template, scale=scale)


@EACH
def test_a_page_that_says_not_final_gets_no_grade_until_the_next_release(kind, lab, upload):
    release_question(lab, "Lab 1", None)
    fb.label(lab, "Lab 1", "00503", {"a": False, "b": False})
    hand_in(lab, "Lab 1", work("00504", 4))
    with pytest.raises(InputError, match=r"from no score to 5; 00504 from no score to 4\. Release"):
        upload(lab, kind(USERS, ITEMS))


def test_a_rubric_that_gives_everyone_its_starting_points_is_pointed_out(lab, upload):
    options = [option._replace(points=0) for option in fb.read_rubric(lab, "Lab 1").options]
    fb.edit_rubric(lab, "Lab 1", options=options)
    assert "no option has points" in upload(lab, Canvas(USERS, ITEMS))
