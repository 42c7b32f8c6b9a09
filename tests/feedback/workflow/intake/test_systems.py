"""What Blackboard, Brightspace, GitHub Classroom, and the quizzes of Canvas and Moodle give."""

import pytest

from metalearn import InputError, feedback as fb

CANVAS = """\
name,id,sis_id,section,section_id,attempt,71: Why: how?,2.0,"72: And, then?",2.0,n correct,score
Ann Lee,101,s1,A,5,2,Heat.,0.0,,0.0,0,0.0
Ann Lee,101,s1,A,5,1,Cold.,1.0,No.,0.0,1,1.0
Bo Kim,102,,B,6,1,1,0.0,Yes.,1.0,1,1.0
"""
ENGLISH = "Last name,First name,ID number,Email address,State,Grade/2.00,Question 1,Response 1"
GERMAN = 'Nachname,Vorname,ID-Nummer,E-Mail-Adresse,Status,"Bewertung/2,00",Frage 1,Antwort 1'


def receipt(name, typed="There is no student submission text data for this assignment."):
    return f"Name: {name}\r\n\r\nSubmission Field:\r\n{typed}\r\n\r\nComments:\r\nNone.\r\n"


def test_blackboard_gives_each_students_last_attempt(desk):
    desk.roster("Last Name,First Name,Username,Student ID\nLee,Ann,a_lee,1001\n")
    start = "Lab_1_{}_attempt_2026-03-0{}-10-00-05".format
    first = {
        f"{start('a_lee', 1)}.txt": receipt("Ann Lee (a_lee)"),
        f"{start('a_lee', 1)}_o.py": "0",
    }
    files = {
        f"{start('a_lee', 2)}.txt": receipt("Ann Lee (a_lee)"),
        f"{start('a_lee', 2)}_my_notes.txt": "1",
        f"{start('1_2', 1)}.txt": receipt("Bo Kim (1_2)", "<p>Heat &amp; light</p>"),
    }
    desk.add(first | files)
    desk.add(first)
    assert desk.texts() == {"1001": "1", "1_2": "Heat & light"}
    assert desk.students()["1_2"].name == "Bo Kim"
    desk.add({"Lab 1_cy_attempt_2026-03-01-10-00-05_a.py": "2"})
    assert desk.texts()["cy"] == "2"
    with pytest.raises(InputError, match="unclear without its receipt"):
        desk.add({f"{start('di', 1)}_a.py": "3"})


@pytest.mark.parametrize("between", [" - ", "/"])
@pytest.mark.parametrize(
    "times",
    [("Mar 9, 2026 1159 AM", "Mar 9, 2026 105 PM"), ("28 February 2026 9_00", "1 March 2026 8_00")],
)
def test_brightspace_gives_each_students_last_attempt(desk, between, times):
    desk.roster("OrgDefinedId,Last Name,First Name,End-of-Line Indicator\n#s1,Lee-Fox,Ann,#\n")
    files = {f"31-7 - Ann Lee-Fox - {t}{between}a - b.py": f"{n}" for n, t in enumerate(times)}
    desk.add(files | {f"32-7 - Bo Kim - {times[0]}{between}a.py": "2", "index.html": "<p>All</p>"})
    desk.add({f"32-8 - Robert Kim - {times[0]}{between}a.py": "3", "index.html": ""}, "r.zip")
    assert (desk.texts(), desk.texts("r")) == ({"s1": "1", "32": "2"}, {"32": "3"})


def test_attempts_are_not_ordered_by_a_guess(desk):
    with pytest.raises(InputError, match="Ann has several attempts"):
        desk.add({f"31-7 - Ann - {day} mars 2026 10h00 - a.py": day for day in ("9", "10")})


@pytest.mark.parametrize("start", ["", "lab-1-"])
@pytest.mark.parametrize("listed", [("a01", "b01"), ("a@x.org", "b@x.org"), ("Lee, Ann", "Bo Kim")])
def test_github_classrooms_roster_owns_its_repositories(desk, listed, start):
    rows = '"{}",Red-Fox,9001,P\n"{}",owl,9002,P\n"Not linked",,,\n'.format(*listed)
    desk.roster(f"identifier,github_username,github_id,name\n{rows}")
    desk.add({f"{start}red-fox/a.py": "1", f"{start}owl/a.py": "2"})
    found = desk.students()
    assert len(found) == 3
    assert {found[key].name or key: text for key, text in desk.texts().items()} == dict(
        zip(listed, "12", strict=True)
    )


@pytest.mark.parametrize(
    ("header", "word"),
    [
        ("Identifier,Full name,ID number,Email address,Last modified (grade)", "Participant "),
        ("ID,Vollständiger Name,Matrikelnummer,E-Mail-Adresse,Status", "Teilnehmer/in"),
        ("Identifiant,Nom complet,Numéro d'identification,Adresse de courriel,Note", "Participant"),
    ],
)
def test_moodles_worksheet_is_a_roster_in_its_languages(desk, header, word):
    desk.roster(f"{header}\n{word}501,Ann Lee,s1,a@x.org,-\n{word}502,Ann Lee,s2,b@x.org,-\n")
    desk.add({f"Ann Lee_50{n}_assignsubmission_file/a.py": f"{n}" for n in (1, 2)})
    assert (desk.texts(), desk.students()["s2"].email) == ({"s1": "1", "s2": "2"}, "b@x.org")


def test_a_worksheet_in_another_language_is_refused(desk):
    with pytest.raises(InputError, match="Download it in English, French, German or Spanish"):
        desk.roster("ID,Naam,Gewijzigd (inzending),Gewijzigd (cijfer)\nDeelnemer 501,Ann,-,-\n")


def test_canvass_student_analysis(desk):
    desk.add(CANVAS)
    rubrics = [fb.read_rubric(desk.course, key) for key in fb.question_ids(desk.course)]
    assert [(r.question_id, r.prompt, r.options) for r in rubrics] == [
        ("71", "Why: how?", ()),
        ("72", "And, then?", ()),
    ]
    assert (desk.texts("71"), desk.texts("72")) == (
        {"s1": "Heat.", "102": "1"},
        {"s1": "", "102": "Yes."},
    )
    assert desk.students()["s1"].aliases == {"canvas": ("101",)}
    assert desk.add(CANVAS, "late.csv").unchanged == 2


def test_a_quizs_report_can_be_graded_in(desk):
    lines = CANVAS.splitlines()
    sheet = f"{lines[0]},mine\n{lines[1]},2\n{lines[3]},\n"
    with pytest.raises(InputError, match="--text_column"):
        desk.add(sheet, score_column="mine")
    desk.add(sheet, score_column="mine", text_column="71: Why: how?")
    assert desk.marks() == {"101": [1], "102": [-1]}


@pytest.mark.parametrize("header", [ENGLISH, GERMAN])
def test_moodles_responses(desk, header):
    rows = "Lee,Ann,s1,a@x.org,Done,-,Why?,Heat.\nKim,Bo,,b@x.org,Done,-,Why?,-\n"
    desk.add(
        f"{header}\n{rows}Lee,Ann,s1,a@x.org,Open,-,Why?,-\nOverall average,,,,,1\n", question="q"
    )
    assert (desk.texts(), desk.book().rubric.prompt) == ({"s1": "Heat.", "b@x.org": ""}, "Why?")
    with pytest.raises(InputError, match="two attempts of 's1', in row 2 and row 4"):
        desk.add(f"{header}\n{rows}Lee,Ann,s1,a@x.org,Done,-,Why?,Cold.\n")
    desk.add(f"{header}\n{rows}Fox,Cy,s3,,Done,-,How?,So.\n", "drawn.csv")
    drawn = fb.question_ids(desk.course)[1:]
    assert [list(desk.texts(key)) for key in drawn] == [["s1", "b@x.org"], ["s3"]]
