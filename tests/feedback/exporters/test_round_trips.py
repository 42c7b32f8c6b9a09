"""Work that came from Canvas or Moodle, and the grades, comments and pages that go back."""

import zipfile

import pytest

from metalearn import InputError, feedback as fb
from metalearn.feedback.records.uploads import Person
from metalearn.feedback.store.releases import released_students
from metalearn.feedback.store.submissions import read_submission
from metalearn.feedback.workflow.adjusting import adjust
from metalearn.feedback.workflow.release.releasing import release_question

from ..support import SCORED_OPTIONS
from .checkers import Blackboard, Brightspace, Canvas, Gradescope, Moodle, parsed, text_of
from .conftest import USERS, hand_in, work

ITEMS = {"501": ("Lab 1", 5)}
MOODLE_FILES = (
    "Student One_7101_assignsubmission_file_/a.py",
    "Élève Two_7102_assignsubmission_file/a.py",
)


def import_and_grade(course, question_id, *names):
    """The first file scores 3, and the others 5."""
    with zipfile.ZipFile(path := course.path / "download.zip", "w") as archive:
        for number, name in enumerate(names):
            archive.writestr(name, f"print({number})\n")
    fb.import_work(course, path, question=question_id)
    fb.edit_rubric(course, question_id, options=SCORED_OPTIONS, base_points=5)
    for key in fb.read_gradebook(course, question_id).submission_ids:
        first = read_submission(course, question_id, key).text.startswith("print(0")
        fb.label(course, question_id, key, {"a": first, "b": False})


def test_canvas_gets_grades_and_a_page_for_each_upload(empty, export):
    files = "onestudent_LATE_101_9001_linkedlist.py", "twoeleve_102_9002_a_1.py"
    import_and_grade(empty, "Lab 1", *files, "xthreestudent_103_text.html")
    lms = Canvas([USERS[0], USERS[1]._replace(last="Married", sis="101"), *USERS[2:]], ITEMS)
    content, warnings = export(empty, "canvas", lms.download())
    lms.load(content)
    assert lms.grades == {("s01", "501"): "3", ("s02", "501"): "5", ("s03", "501"): "5"}
    assert not warnings

    with pytest.raises(InputError, match="No feedback is released"):
        export(empty, "canvas-feedback")
    release_question(empty, "Lab 1", None)
    content, warnings = export(empty, "canvas-feedback", base_url="https://example.edu")
    pages = lms.load_feedback(content, {"9001": "101", "9002": "102"})
    assert {user: "Count again." in page for user, page in pages.items()} == {
        "101": True,
        "102": False,
    }
    assert "(103)" in warnings
    # Canvas shares a comment with the student's group.
    assert not any(student.token in "".join(pages.values()) for student in released_students(empty))


@pytest.mark.parametrize("language", [Moodle.ENGLISH, Moodle.GERMAN], ids=["English", "German"])
def test_moodles_worksheet_finds_its_own_assignment(empty, export, language):
    import_and_grade(empty, "hw1", *MOODLE_FILES)
    others = (name.replace("_71", "_81") for name in reversed(MOODLE_FILES))
    import_and_grade(empty, "hw 2", *others)
    lms = Moodle(USERS, ITEMS, language=language)
    lms.load(export(empty, "moodle", lms.download())[0])
    assert lms.grades == {("s01", "501"): "3", ("s02", "501"): "5"}
    with pytest.raises(InputError, match="another assignment's worksheet"):
        export(empty, "moodle", lms.download(), question="hw 2")


def test_moodle_gets_only_released_remarks_and_they_replace_the_last(lab, export):
    lms = Moodle(USERS, ITEMS)
    adjust(lab, "Lab 1", "00501", points=0.5, comment="A first try")
    content, warnings = export(lab, "moodle", lms.download())
    assert (b"Feedback" in content, "until you release" in warnings) == (False, True)
    adjust(lab, "Lab 1", "00502", comment="Neat.")
    for comment in ("A second try", "Is <b> & i < n?\nNo."):
        adjust(lab, "Lab 1", "00501", comment=comment)
        release_question(lab, "Lab 1", None)
        adjust(lab, "Lab 1", "00501", comment="A note to myself")
        lms.load(export(lab, "moodle", lms.download())[0])
    assert lms.shown_comment("s01") == [
        *("Rubric feedback:", "Count again. (-2) [checked by a person]"),
        *("Adjustment: +0.5", "Is <b> & i < n?", "No.", "(End of rubric feedback)"),
    ]
    assert lms.grades["s01", "501"] == "3.5"


@pytest.mark.parametrize("hers", ['- See <a href="/x">this</a>: i &lt; n', '<img src="/x.png">'])
def test_her_comments_in_moodle_are_not_sent_back_stripped_unless_she_says(lab, export, hers):
    release_question(lab, "Lab 1", None)
    lms = Moodle(USERS, ITEMS, {("s02", "501"): "1"})
    lms.comments = {"s02": hers}
    content, warnings = export(lab, "moodle", lms.download())
    lms.load(content)
    assert (lms.comments, lms.grades["s02", "501"]) == ({"s02": hers}, "5")
    assert "Graded in Moodle already (1): Élève Two" in warnings
    lms.load(export(lab, "moodle", lms.download(), overwrite_comments=True)[0])
    assert lms.shown_comment("s02") == [text_of(hers)]
    assert "Count again." in lms.comments["s01"]


@pytest.mark.parametrize(
    ("points", "locked", "reason"),
    [(3, (), "above its maximum of 5"), (-4, (), "below 0"), (0, ["s01"], "locked in Moodle")],
)
def test_a_grade_that_moodle_would_skip_is_named(lab, export, points, locked, reason):
    adjust(lab, "Lab 1", "00501", points=points)
    lms = Moodle(USERS, ITEMS)
    lms.locked = set(locked)
    content, warnings = export(lab, "moodle", lms.download())
    lms.load(content)
    assert (lms.grades, lms.comments) == ({("s02", "501"): "5"}, {})
    assert f"{reason} (1): Student One" in warnings


def test_a_scale_is_refused(lab, export):
    lms = Moodle(USERS, ITEMS, language=Moodle.ENGLISH.replace("Maximum grade", "Scale"))
    with pytest.raises(InputError, match="graded on a scale"):
        export(lab, "moodle", lms.download())


def test_a_groups_folder_reaches_its_members_and_not_the_participant_of_its_number(empty, export):
    folders = "Blue_7104_assignsubmission_file/a.py", "Red_8_assignsubmission_file/a.py"
    import_and_grade(empty, "hw", *folders)
    lms = Moodle(USERS, ITEMS)
    lms.groups = {"s01": "Blue", "s02": "Red", "s03": "Blue"}
    lms.load(export(empty, "moodle", lms.download())[0])
    assert lms.grades == {("s01", "501"): "3", ("s02", "501"): "5", ("s03", "501"): "3"}
    release_question(empty, "hw", None)
    for template in (None, lms.download()):
        pages = lms.load_feedback(export(empty, "moodle-feedback", template)[0])
        assert {key: "Count again." in page for key, page in pages.items()} == {
            "7104": True,
            "8": False,
        }


def test_moodle_gets_a_page_of_the_one_assignment(empty, export):
    import_and_grade(empty, "hw1", *MOODLE_FILES)
    import_and_grade(empty, "other", *(name.replace("_71", "_81") for name in MOODLE_FILES))
    for key in ("hw1", "other"):
        release_question(empty, key, None)
    lms = Moodle(USERS, ITEMS)
    for chosen in (None, ["hw1", "other"]):
        with pytest.raises(InputError, match="came from different assignments"):
            export(empty, "moodle-feedback", question=chosen)
    pages = lms.load_feedback(export(empty, "moodle-feedback", question="hw1")[0])
    assert pages == lms.load_feedback(export(empty, "moodle-feedback", lms.download())[0])
    assert sorted(pages) == ["7101", "7102"]
    assert "Feedback for Élève Two" in pages["7102"]
    assert ("<h2>hw1" in pages["7101"], "<h2>other" in pages["7101"]) == (True, False)


def test_the_worksheet_gives_the_numbers_for_work_that_came_from_elsewhere(lab, export):
    release_question(lab, "Lab 1", None)
    with pytest.raises(InputError, match="which the worksheet has"):
        export(lab, "moodle-feedback")
    lms = Moodle(USERS, ITEMS)
    pages = lms.load_feedback(export(lab, "moodle-feedback", lms.download())[0])
    assert sorted(pages) == ["7101", "7102", "7103"]
    assert "Count again." in pages["7101"]
    lms.groups = {"s01": "Blue"}
    with pytest.raises(InputError, match=r"(?s)no page to write.*group work \(3\)"):
        export(lab, "moodle-feedback", lms.download())  # Each number would be read as a team's.


@pytest.mark.parametrize("source", [Canvas, Moodle, Brightspace, Blackboard])
@pytest.mark.parametrize("target", [Canvas, Moodle, Brightspace, Blackboard])
def test_a_roster_from_one_lms_finds_the_students_in_any(empty, export, tmp_path, source, target):
    (roster := tmp_path / "roster.csv").write_bytes(source(USERS, ITEMS).download())
    fb.import_roster(empty, roster)
    key = "email" if source is Moodle else "login"
    hand_in(empty, "Lab 1", work(getattr(USERS[0], key), 3), work(getattr(USERS[1], key), 5))
    lms = target(USERS, ITEMS, {("s03", "501"): "1"})
    lms.load(export(empty, target.__name__.lower(), lms.download())[0])
    assert lms.grades == {("s01", "501"): "3", ("s02", "501"): "5", ("s03", "501"): "1"}
    totals = [row[-1] for row in parsed(export(empty, "gradebook")[0], "utf-8-sig")]
    assert totals == ["total", "3", "5", "", ""]


def test_a_gradescope_groups_score_reaches_each_member(empty, export, tmp_path):
    one, two = ({"email": user.email} for user in USERS[:2])
    partner = Person("00502", email=two["email"])
    hand_in(
        empty,
        "Lab 1",
        work("9", 3, student_id="00501", partners=(partner,), lms_ids={"gradescope": "9"}, **one),
    )
    key = fb.read_gradebook(empty, "Lab 1").submission_ids[1]
    adjust(empty, "Lab 1", key, points=1)
    lms = Canvas(USERS, ITEMS)
    lms.load(export(empty, "canvas", lms.download())[0])
    assert lms.grades == {("s01", "501"): "4", ("s02", "501"): "4"}

    hand_in(empty, "Alone", work("00501", 5))
    with pytest.raises(InputError, match=r"results differ \(1\): 00501 and 00502"):
        export(empty, "autograder")
    content, warnings = export(empty, "autograder", question="Lab 1")
    assert Gradescope(tmp_path / "autograder", content).run(one, two)["score"] == 4
    assert not warnings


def test_a_groups_folder_reaches_the_members_that_a_roster_gave_it(empty, export, tmp_path):
    rows = (f"{u.sis},{u.first} {u.last},{u.email},Red\n" for u in USERS[:2])
    (roster := tmp_path / "class.csv").write_text("id,name,email,group\n" + "".join(rows), "utf-8")
    fb.import_roster(empty, roster)
    import_and_grade(empty, "Lab 1", "Red_7_assignsubmission_file/a.py")
    lms = Moodle(USERS, ITEMS)
    lms.load(export(empty, "moodle", lms.download())[0])
    assert lms.grades == {("s01", "501"): "3", ("s02", "501"): "3"}
    release_question(empty, "Lab 1", None)
    (page,) = lms.load_feedback(export(empty, "moodle-feedback")[0]).values()
    assert not any(student.token in page for student in released_students(empty))


def test_a_namesake_with_another_number_in_canvas_gets_no_grade(empty, export):
    import_and_grade(empty, "Lab 1", "onestudent_555_9001_a.py", "twoeleve_102_9002_a.py")
    lms = Canvas(USERS, ITEMS)
    content, warnings = export(empty, "canvas", lms.download())
    lms.load(content)
    assert lms.grades == {("s02", "501"): "5"}
    assert "(555), as the row of that name has another ID" in warnings
