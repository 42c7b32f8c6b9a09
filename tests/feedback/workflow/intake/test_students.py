"""One record for each student, whichever files speak of them."""

import pytest

from metalearn import InputError, feedback as fb
from metalearn.feedback.store.releases import changed_since_release
from metalearn.feedback.store.students import current_token
from metalearn.feedback.workflow.release.releasing import release_question

FIRST = "id,name,email,text\n1,Student One,one@example.edu,a\n2,Student Two,,b\n"
CANVAS = """\
Student,ID,SIS User ID,SIS Login ID,Section,Lab 1 (501)
    Points Possible,,,,,10
"One, Student",101,s01,one,A,1
"Two, Student",102,s02,two,B,0
"Student, Test",999,,abc,A,
"""


def moodle(*folders):
    return {f"{name}_assignsubmission_file/a.py": f"x = {name!r}" for name in folders}


@pytest.mark.parametrize("name", ["q.csv", "r.csv"])
@pytest.mark.parametrize(
    "row", ["1,Student Three,,c", "1,,other@example.edu,c", "3,Student Three,one@example.edu,c"]
)
def test_a_clash_stops_the_import(desk, name, row):
    desk.add(FIRST)
    before = desk.state()
    with pytest.raises(InputError, match=r"is 1 \(Student One, one@example.edu\) in the course"):
        desk.add(f"id,name,email,text\n{row}\n", name)
    assert desk.state() == before


def test_a_clash_within_one_file_stops_it_too(desk):
    with pytest.raises(InputError, match=r"s1 \(Student Two\) is s1 \(Student One\)"):
        desk.add("id,student id,name,text\n1,s1,Student One,a\n2,s1,Student Two,b\n")


@pytest.mark.parametrize("name", ['"ONE, Stüdent"', "Student M. One", "S. One", "onestudent", ""])
def test_another_spelling_is_no_clash(desk, name):
    desk.add(FIRST)
    desk.add(f"id,name,email,text\n1,{name},One@Example.edu,c\n", "r.csv")
    assert list(desk.students()) == ["1", "2"]


def test_a_clash_can_be_taken_as_a_correction(desk):
    desk.add(FIRST)
    report = desk.add("id,name,text\n2,Student Three,b\n", same_students=True)
    assert report.changes == {
        "Students with new details": ["2 (Student Two) is now 2 (Student Three)"]
    }


def test_a_correction_does_not_join_those_who_share_an_email(desk):
    sheet = "id,name,email,text\n1,Student One,no@example.edu,a\n2,Student Two,no@example.edu,b\n"
    desk.add(sheet, same_students=True)
    assert desk.owners() == {"1": "1", "2": "2"}


def test_a_roster_outdates_no_release(desk):
    desk.add("id,text,slow\n1,a,yes\n")
    release_question(desk.course, "q", None)
    for step in (
        lambda: desk.roster("id,name\n1,Student One\n", ids="students"),
        lambda: fb.undo_import(desk.course),
    ):
        step()
        assert not changed_since_release(desk.course, desk.book().rubric)


def test_a_late_sheet_cannot_take_anothers_submission(desk):
    desk.add("id,student id,text\n1,s1,a\n")
    with pytest.raises(InputError, match="the work of s1 is given to s2"):
        desk.add("id,student id,text\n1,s2,b\n")
    desk.add("id,student id,text\n2,s1,b\n")
    assert desk.owners() == {"1": "s1", "2": "s1"}


def test_rows_numbers_are_given_to_students_question_by_question(desk):
    for name in ("q.csv", "r.csv"):
        desk.add("id,text\n1,a\n", name, ids="students")
    desk.add("id,student id\n1,s7\n", "q.csv")
    desk.add("id,student id\n1,s9\n", "r.csv")
    assert (desk.owners("q"), desk.owners("r")) == ({"1": "s7"}, {"1": "s9"})


@pytest.mark.parametrize("ids", [("1", "2"), ("0", "1"), ("002", "001"), ("Row 2", "Row 5")])
def test_a_rows_number_is_not_a_person(desk, ids):
    sheet = "id,text,slow\n{},{text} a,yes\n{},{text} b,no\n".format
    desk.add(sheet(*ids, text="first"))
    before = desk.state()
    for name in ("q.csv", "r.csv"):
        with pytest.raises(InputError, match=r"only number the rows.*--ids=students.*--ids=rows"):
            desk.add(sheet(*ids, text="other"), name)
    assert (desk.add(sheet(*ids, text="first")).unchanged, desk.state()) == (2, before)
    for name, text in [("q.csv", "other"), ("r.csv", "next"), ("q.csv", "first")] * 2:
        desk.add(sheet(*ids, text=text), name, ids="rows")
    assert list(desk.texts().values()) == ["first a", "first b", "other a", "other b"]
    assert list(desk.marks().values()) == [[1], [0], [1], [0]]
    assert len(desk.students()) == 6


def test_numbers_can_be_the_students_own(desk):
    desk.add("id,text\n1,a\n2,b\n")
    desk.add("id,text\n2,c\n", "r.csv", ids="students")
    desk.add("id,text\n2,d\n", ids="students")
    assert (desk.texts(), desk.texts("r")) == ({"1": "a", "2": "d"}, {"2": "c"})
    with pytest.raises(InputError, match="--ids is 'students' or 'rows'"):
        desk.add("id,text\n2,d\n", ids="yes")


def test_numbers_under_student_id_are_not_asked_about(desk):
    for name, text in (("q.csv", "a"), ("r.csv", "b"), ("q.csv", "c")):
        desk.add(f"student id,text\n1,{text}\n", name)
    assert (desk.texts(), desk.texts("r")) == ({"1": "c"}, {"1": "b"})


@pytest.mark.parametrize("row", ["id,name,text\n1,Late One", "id,student id,text\n1,s9"])
def test_a_late_row_with_a_name_does_not_take_a_nameless_ones_place(desk, row):
    desk.add("id,text\n1,a\n")
    with pytest.raises(InputError, match="--ids=rows"):
        desk.add(f"{row},b\n")
    desk.add(f"{row},b\n", ids="rows")
    assert list(desk.texts().values()) == ["a", "b"]


def test_a_late_row_with_the_same_text_is_still_another_students(desk):
    desk.add("id,student id,text\n1,s1,42\n")
    desk.add("id,student id,text\n1,s2,42\n", ids="rows")
    assert desk.owners() == {"1": "s1", "1 (2)": "s2"}


def test_numbered_rows_find_their_students_by_name(desk):
    desk.add("id,name,text\n1,Ann Lee,a\n2,Bo Kim,b\n")
    desk.add("id,name,text\n1,Bo Kim,c\n2,Cy Fox,d\n", "r.csv", ids="rows")
    desk.add("id,name,text\n1,Bo Kim,e\n", ids="rows")
    assert (desk.texts(), desk.texts("r")) == ({"1": "a", "2": "e"}, {"2": "c", "2-2": "d"})


def test_a_roster_gets_no_work_by_a_rows_number(desk):
    desk.add("id,text\n1,a\n")
    with pytest.raises(InputError, match="--ids=rows"):
        desk.roster(roster := "id,email\n1,one@example.edu\n")
    desk.roster(roster, ids="rows")
    assert (desk.owners(), desk.students()["1"].email) == ({"1": "1-2"}, "one@example.edu")


def test_an_email_joins_two_ids(desk):
    desk.add(FIRST)
    desk.add({"one@example.edu.py": "x", "new@example.edu.py": "y"}, "r.zip")
    assert desk.texts("r") == {"1": "x", "new@example.edu": "y"}


@pytest.mark.parametrize(
    "second",
    [
        ["Student Two_11", "Student One_12"],
        ["Red-Student Two_21", "Default group-Student One_22"],
        ["Team-1-Student Two_21", "Blue-Student One_22"],
    ],
)
def test_moodles_numbers_change_and_its_students_do_not(desk, second):
    desk.add(moodle("Student One_11", "Student Two_12"))
    desk.add(moodle(*second), "r.zip")
    assert {key: each.name for key, each in desk.students().items()} == {
        "11": "Student One",
        "12": "Student Two",
    }
    assert all(f"{name}_" in desk.texts("r")[key] for key, name in (("11", "One"), ("12", "Two")))


def test_namesakes_stay_apart(desk):
    desk.add(moodle("Student One_11", "Anne-Marie Two_12"))
    desk.add(moodle("Student One_13"))
    assert list(desk.texts()) == ["12", "11", "13"]
    report = desk.add(moodle("Student One_21", "Marie Two_22"), "r.zip")
    assert len(report.changes["Kept apart from a student of the same name"]) == 1
    assert set(desk.texts("r")) == {"21", "22"}
    fb.merge_students(desk.course, "21", "13")
    assert set(desk.texts("r")) == {"13", "22"}
    with pytest.raises(InputError, match="have each handed in work for 'q'"):
        fb.merge_students(desk.course, "11", "13")


def test_a_sheets_id_is_not_moodles_number(desk):
    desk.add(moodle("Student One_11", "Student Two_12"))
    before = desk.state()
    desk.add("id,text\n11,a\n", "r.csv")
    assert (desk.owners(), desk.owners("r")) == ({"11": "11-2", "12": "12"}, {"11": "11"})
    fb.undo_import(desk.course)
    assert desk.state() == before


def test_a_groups_folder_reaches_its_members_once_a_roster_names_them(desk):
    folders = moodle("Default group", "Red_7")
    assert desk.add(folders).notes[0] == "Read as Moodle's submissions."
    assert set(desk.texts()) == {"Default group", "7"}
    desk.roster("id,name,group\ns1,Student One,Red\ns2,Student Two,red\ns3,Student Three,Blue\n")
    desk.add(folders)
    assert desk.texts()["s1"] == desk.texts()["s2"] == "x = 'Red_7'"
    assert set(desk.students()) == {"Default group", "s1", "s2", "s3"}


@pytest.mark.parametrize("roster_first", [False, True])
def test_a_roster_joins_every_systems_ids(desk, roster_first):
    if roster_first:
        desk.roster(CANVAS)
    desk.add({"onestudent_101_9001_a.py": "a", "red_1_102_9002_a.py": "b"})
    desk.add("id,text\none,c\ns02,d\n", "r.csv")
    desk.add(moodle("Student One_11", "Student Two_12"), "s.zip")
    before, links = desk.state(), [each.token for each in desk.students().values()]
    report = desk.roster(CANVAS)
    found = desk.students()
    assert [sorted(desk.texts(key)) for key in "qrs"] == [["s01", "s02"]] * 3
    assert (found["s01"].name, found["s01"].groups) == ("One, Student", {"Section": "A"})
    assert (found["s01"].aliases["canvas"], found["s01"].aliases["login"]) == (("101",), ("one",))
    assert {current_token(desk.course, link) for link in links} == {s.token for s in found.values()}
    assert "'Student, Test'" in str(report)
    if not roster_first:
        fb.undo_import(desk.course)
    assert desk.state() == before


@pytest.mark.parametrize(
    "text",
    [
        "First name;Last name;ID number;Email address\nStudent;One;s1;a@example.edu\n",
        "OrgDefinedId,Username,Last Name,First Name,End-of-Line Indicator\n#s1,#a,One,Student,#\n",
        "Name,SID,Email,Role\nStudent One,s1,a@example.edu,Student\nGrader,,g@example.edu,TA\n",
    ],
)
def test_the_rosters_of_other_systems(desk, text):
    assert desk.roster(text).new == 1
    assert [each[:2] for each in desk.students().values()] == [("s1", "Student One")]


def test_a_sheet_of_people_is_a_roster_and_no_question(desk):
    desk.add(FIRST)
    report = desk.add("id,name\n1,Student One\n3,Student Three\n", "class.csv")
    assert (fb.question_ids(desk.course), list(desk.students())) == (["q"], ["1", "2", "3"])
    assert report.changes["With work in the course, and not on this roster"] == ["2"]
    with pytest.raises(InputError, match="row 3: '1' is repeated from row 2 for another student"):
        desk.roster("id,name\n1,Student One\n1,Student Two\n")


def test_two_students_of_a_roster_are_never_merged(desk):
    desk.roster("id,name,email\ns1,Student One,a@example.edu\ns2,Student One,b@example.edu\n")
    with pytest.raises(InputError, match="disagree on who a student is"):
        desk.add("id,student id,email,text\n1,s1,b@example.edu,x\n", same_students=True)
