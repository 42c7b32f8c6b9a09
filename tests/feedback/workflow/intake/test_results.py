"""Autograders' results, in each format, reach the right submission."""

import json

import pytest

from metalearn import InputError, feedback as fb
from metalearn.feedback.store.results import read_results

from .support import export

PYTEST = """<testsuites><testsuite>
<testcase classname="t" name="passes"/>
<testcase classname="t" name="fails"><failure message="0 != 1">Traceback</failure></testcase>
<testcase classname="t" name="fails"><error message="teardown"/></testcase>
<testcase classname="t" name="skips"><skipped type="pytest.xfail"/></testcase>
</testsuite></testsuites>"""
SUREFIRE = '<testsuite><testcase name="{}" time="1,234.5"><flakyFailure/></testcase></testsuite>'
OTTER = """\
file,q1,q2,total_points_earned,percent_correct,grading_status
points-per-question,1.0,2.0,3.0,1.0,NA
a.ipynb,1.0,0.5,1.5,0.5,Completed
b.ipynb,0.0,0.0,0.0,0.0,Timed out
"""
RESULTS = """\
submission_{0}:
  :submitters:
  - :sid: s{1}
  :results:
    tests:
    - name: sum
      score: {2}
      max_score: 1.0
      output: !binary |-
        Y2Fm6Q==
  :history:
  - :results: {{tests: [{{name: old, status: failed}}]}}
...
"""
CRASH = "The autograder ran"


@pytest.fixture
def add(desk):
    desk.add("id,email,code\na,a@example.edu,x\nb,,y\n1,,z\n")

    def add(content, question="q", **choices):
        path = desk.file("results.zip" if isinstance(content, dict) else "results.csv", content)
        return fb.import_results(desk.course, path, question=question, **choices)

    return add


def stored(desk, question="q"):
    book, found = desk.book(question), read_results(desk.course, question)
    pairs = zip(book.student_ids, book.keys.tolist(), strict=True)
    return {student: list(found[key]) for student, key in pairs if key in found}


def passing(*names):
    return json.dumps({"tests": [{"name": name, "status": "passed"} for name in names]})


def test_results_json(desk, add):
    tests = [
        {"name": "Public Tests", "output": "All passed"},
        {"name": "q", "score": 1, "max_score": 2, "output": "x" * 9_000},
        {"name": "q", "score": 0, "max_score": 2, "status": "passed"},
        {"number": "1.2", "score": 3},
    ]
    crash = {"score": 0, "tests": [{"name": "Autograder Failed", "output": "No notebook"}]}
    reports = {"a": {"tests": tests}, "b": crash, "1": {"score": 7.5}}
    add({f"all/{key}/results/results.json": json.dumps(each) for key, each in reports.items()})
    found = stored(desk)
    assert [t[:3] for t in found["a"]] == [
        ("q", False, 1),
        ("q (2)", True, 0),
        ("Test 1.2", None, 3),
    ]
    assert len(found["a"][0].output) < 4_100
    assert found["b"] == [(CRASH, False, None, "No notebook")]
    assert found["1"] == [("Score", None, 7.5, "")]


def test_junit(desk, add):
    reports = {f"b/target/surefire-reports/TEST-{n}.xml": SUREFIRE.format(n) for n in "AB"}
    add({"a.xml": PYTEST.encode("utf-16"), "b/pom.xml": "<project/>"} | reports)
    assert stored(desk) == {
        "a": [
            ("t.passes", True, None, ""),
            ("t.fails", False, None, "0 != 1\nTraceback\nteardown"),
            ("t.skips", None, None, ""),
        ],
        "b": [("A", True, None, ""), ("B", True, None, "")],
    }


def test_check50(desk, add):
    cause = {"rationale": "wrong", "expected": "1", "actual": "2", "help": None}
    checks = [{"name": "sums", "passed": False, "cause": cause}, {"name": "next", "passed": None}]
    reports = {"a": {"results": checks}, "b": {"error": {"type": "InvalidSlugError"}}}
    add({f"{k}_check50.json": json.dumps({"slug": "s"} | each) for k, each in reports.items()})
    assert stored(desk) == {
        "a": [("sums", False, None, "wrong\nexpected: 1\nactual: 2"), ("next", None, None, "")],
        "b": [(CRASH, False, None, "InvalidSlugError")],
    }


def test_otters_sheet(desk, add):
    assert add(OTTER).unmatched == []
    assert stored(desk) == {
        "a": [("q1", True, 1, ""), ("q2", False, 0.5, "")],
        "b": [(CRASH, False, None, "Timed out")],
    }


def test_any_sheet_of_numbers(desk, add):
    report = add(
        "Email;builds;lint;style;remark\nA@example.edu;1;7,5;FAIL;fine\nz@example.edu;0;;pass;\n",
        tests=["*"],
    )
    assert stored(desk) == {
        "a": [("builds", True, 1, ""), ("lint", None, 7.5, ""), ("style", False, None, "")]
    }
    assert (report.unmatched, report.missing) == (["z@example.edu"], ["b", "1"])
    with pytest.raises(InputError, match="row 4: 'l' in the column 't' is not a number"):
        add("id,t\na,1\nb,2\n1,l\n", tests=["t"])


def test_an_exports_results_reach_a_group_and_no_other_attempt(desk, add):
    files = export((101, [1, 2], "x"), (205, [3], "y"))
    desk.add(files, "r.zip")
    metadata = "---\n" + RESULTS.format(101, 1, 0.5) + RESULTS.format(102, 3, 1)
    forged = {"submission_205/results.json": passing("sum"), "submission_metadata.yml": metadata}
    assert add(files | forged, "r").unmatched == ["submission_102"]
    assert stored(desk, "r") == {key: [("sum", False, 0.5, "caf\ufffd")] for key in ("s1", "s2")}


def test_what_matches_nothing_or_cannot_be_read_is_named(desk, add):
    files = {f"1/{key}/1.json": passing("t") for key in ("a", "b", "nobody")}
    report = add(files | {"1/c/results.json": '{"tests": ['})
    assert (list(stored(desk)), report.unmatched) == (["a", "b"], ["1/nobody/1.json"])
    assert "1/c/results.json" in str(report)
    with pytest.raises(InputError, match="has no results that can be read"):
        add({"a/notes.txt": "x"})
    with pytest.raises(LookupError, match="no question 'r'"):
        add(files, "r")


def test_results_are_replaced_previewed_undone_and_lapse_with_the_text(desk, add):
    add({"a.json": passing("t"), "b.json": passing("t")})
    before, revision = desk.state(), desk.book().rubric.revision
    assert add({"a.json": passing("t")}).unchanged == ["a"]
    assert add({"a.json": passing("u")}, dry_run=True).changed == ["a"]
    assert (desk.state(), desk.book().rubric.revision) == (before, revision)
    add({"a.json": passing("u")})
    assert [test.name for test in stored(desk)["a"]] == ["u"]
    fb.undo_import(desk.course)
    assert desk.state() == before
    desk.add("id,code\na,other\n")
    assert list(stored(desk)) == ["b"]


def test_a_copy_without_results_takes_those_of_its_text(desk, add):
    add("id,t\na,fail\nb,pass\n")
    fb.edit_rubric(desk.course, "q", options=[fb.RubricOption("wrong", "Wrong", test="t")])
    desk.add("id,code\nlate,x\n")
    assert desk.book().decision[:, 0].tolist() == [fb.YES, fb.NO, fb.DEFERRED, fb.YES]
    add("id,t\nlate,pass\n")
    assert desk.book().decision[:, 0].tolist() == [fb.YES, fb.NO, fb.DEFERRED, fb.NO]


def test_thousands_of_copies_share_their_results(desk, add):
    desk.add("id,code\n" + "".join(f"c{i},42\n" for i in range(2000)))
    add("id,t\n" + "".join(f"c{i},pass\n" for i in range(1000)))
    assert list(stored(desk).values()) == [[("t", True, None, "")]] * 2000


def test_a_second_sheet_keeps_the_firsts_other_columns(desk, add):
    add("id,t,u\na,fail,pass\nb,pass,pass\n")
    add("id,u,lint\na,,3\nb,fail,0\n", tests=["u", "lint"])
    found = {key: [test[:2] for test in tests] for key, tests in stored(desk).items()}
    assert found["a"] == [("t", False), ("lint", None)]
    assert found["b"] == [("t", True), ("u", False), ("lint", None)]
    assert add("id,t\na,fail\n").unchanged == ["a"]


def test_a_test_that_would_go_is_named_and_a_tied_one_stays(desk, add):
    add({"a.json": passing("t", "u")})
    fb.edit_rubric(desk.course, "q", options=[fb.RubricOption("wrong", "Wrong", test="t")])
    before = desk.state()
    with pytest.raises(InputError, match="the test 't', to which an option is tied"):
        add({"a.json": passing("u")})
    assert desk.state() == before
    assert "no submission has any more: u" in str(add({"a.json": passing("t")})).replace("'", "")


def test_one_of_five_in_a_late_sheet_is_no_pass(desk, add):
    add("id,t\nmax,5\na,5\nb,4\n")
    assert "no pass" in str(add("id,t\n1,1\n", tests=["t"]))
    assert stored(desk)["1"] == [("t", None, 1, "")]


@pytest.mark.parametrize("numbers", ["1", "12"])
def test_one_students_numbered_files_are_not_other_students(desk, add, numbers):
    desk.add("id,code\n2,w\n")
    add({f"b/test_{n}.xml": SUREFIRE.format(n) for n in numbers})
    assert {key: len(tests) for key, tests in stored(desk).items()} == {"b": len(numbers)}


def test_a_dot_in_an_id_is_no_suffix(desk, add):
    report = add({"a.lee/results.json": passing("t"), "b/results.json": passing("t")})
    assert (list(stored(desk)), report.unmatched) == (["b"], ["a.lee/results.json"])
    assert add("id,t\na.lee,pass\nb.py,fail\n").unmatched == ["a.lee"]


def test_no_second_set_of_results_is_passed_over_in_silence(add):
    for name, content in (("final_grades.csv", OTTER), ("submission_metadata.yml", RESULTS)):
        with pytest.raises(InputError, match=r"several sets of results: .*regrade"):
            add({f"first/{name}": content, f"regrade/{name}": content})
    assert "lint.csv" in str(add({"a.json": passing("t"), "lint.csv": "id,u\na,1\n"}))


@pytest.mark.parametrize("cells", [("0", "1"), ("yes", "no"), ("3.9", "21")])
@pytest.mark.parametrize("maxima", ["", "max,,,1\n"])
def test_no_column_is_a_test_unless_she_says_so(desk, add, cells, maxima):
    sheet = "id,Gender,GPA,test_1\n{2}a,1,{0},1\nb,0,{1},0\n".format(*cells, maxima)
    with pytest.raises(InputError, match=r"are tests: 'GPA', 'test_1'.* --tests"):
        add(sheet)
    with pytest.raises(InputError, match="no column 'q1' for --tests"):
        add(sheet, tests=["q1"])
    assert "'Gender', 'GPA'" in str(add(sheet, tests=["TEST_*"]))
    assert stored(desk) == {"a": [("test_1", True, 1, "")], "b": [("test_1", False, 0, "")]}


def test_nbgraders_and_an_older_otters_sheets_have_only_the_works_scores(desk, add):
    rows = "q,a,8.0,0.0,8.0,8.0\nq,b,8.0,1.0,7.0,8.0\nq,1,3.0,0.0,3.0,8.0\nr,a,0,0,0,2\n"
    add(f"assignment,student_id,raw_score,late_submission_penalty,score,max_score\n{rows}")
    add("identifier,file,q1,total,possible\na,x.py,1.0,1.0,1\nb,y.py,1.0,1.0,1\n")
    assert (
        stored(desk)["a"] == stored(desk)["b"] == [("raw_score", True, 8, ""), ("q1", True, 1, "")]
    )
    assert stored(desk)["1"] == [("raw_score", False, 3, "")]


@pytest.mark.parametrize(
    ("cells", "other"),
    [
        (["1.500", "1.500", "1.250", "750"], "2,5"),
        (["1,500", "1,500", "1,250", "750"], "2.5"),
        (["1,500.00", "1,500", "1,250", "750"], "2"),
        (["1\u202f500", "1'500", "1 250", "750"], "2"),
        (["1500 pts", "1.500,0", "1250", "750 points"], "2"),
    ],
)
def test_the_sheet_says_what_a_comma_means(desk, add, cells, other):
    rows = (f"{key};{cell};{other}\n" for key, cell in zip(["max", *"ab1"], cells, strict=True))
    add("id;t;u\n" + "".join(rows))
    assert [own[0][1:3] for own in stored(desk).values()] == [
        (True, 1500),
        (False, 1250),
        (False, 750),
    ]


@pytest.mark.parametrize("cell", ["1,500", "1.500", "all"])
def test_a_maximum_that_is_unclear_is_named(add, cell):
    with pytest.raises(InputError, match=f"row 2: '{cell}' in the column 't'"):
        add(f"id;t\nmax;{cell}\na;750\n")


def test_a_maximum_that_a_spreadsheet_has_misread_is_refused(add):
    with pytest.raises(InputError, match=r"row 3: '750' .* far above its maximum of 1.5"):
        add("id,t\nmax,1.5\na,750\n")


def suite(*cases):
    return f"<testsuite>{''.join(cases)}</testsuite>"


def verdicts(desk):
    return {key: {t.name: t.passed for t in own} for key, own in stored(desk).items()}


def test_cases_of_one_name_are_two_tests_and_are_never_mixed_up(desk, add):
    good, bad = '<testcase name="t"/>', '<testcase name="t"><error message="null"/></testcase>'
    add({"a.xml": suite(bad, good), "b.xml": suite(good, bad), "1.xml": suite(bad)})
    assert verdicts(desk) == {
        "a": {"t": False, "t (2)": True},
        "b": {"t": True, "t (2)": False},
        "1": {"t": None},
    }
    one, two = f'<testsuite name="A">{good}</testsuite>', f'<testsuite name="B">{bad}</testsuite>'
    add({"a.xml": f"<testsuites>{one}{two}</testsuites>", "b.xml": suite(two, one)})
    assert verdicts(desk)["a"] == verdicts(desk)["b"] == {"A.t": True, "B.t": False}


@pytest.mark.parametrize(
    ("report", "expected"),
    [
        (suite('<testcase name="t" status="notrun"/>'), {"t": None}),
        (suite('<testcase name="t" status="disabled"/>'), {"t": None}),
        (suite('<testcase name="t" status="run" result="suppressed"/>'), {"t": None}),
        (suite('<testcase name="t" status="run" result="completed"/>'), {"t": True}),
        (suite('<testcase name="t" status="fail"/>'), {"t": False}),
        (suite('<testcase name="t"/><testcase time="1"/>'), {"t": True, CRASH: False}),
        (suite('<testcase name="m"><error message="collection failure"/></testcase>'), None),
        (suite('<testcase classname="A" name="initializationError"><error/></testcase>'), None),
        ('<testsuites name="jest tests" tests="0"/>', None),
        ('<testsuites errors="1"><testsuite/></testsuites>', None),
        (suite("<error>No such module</error>"), None),
    ],
)
def test_what_did_not_run_has_not_passed(desk, add, report, expected):
    add({"a.xml": report, "b/1.xml": suite('<testcase name="t"/>'), "b/2.xml": suite()})
    assert verdicts(desk) == {"a": expected or {CRASH: False}, "b": {"t": True}}


def test_a_question_of_no_points_is_not_passed_for_that(desk, add):
    outputs = {"a": "q results: All test cases passed!", "b": "❌ Test case failed", "1": ""}
    test = {"name": "q", "score": 0.0, "max_score": 0}
    add({f"{k}.json": json.dumps({"tests": [test | {"output": v}]}) for k, v in outputs.items()})
    assert verdicts(desk) == {"a": {"q": True}, "b": {"q": False}, "1": {"q": None}}
    add("file,z,percent_correct\npoints-per-question,0,1\nb.ipynb,0,1\n")
    assert verdicts(desk)["b"]["z"] is None


@pytest.mark.parametrize("as_sheet", [False, True])
def test_an_old_programs_results_do_not_go_to_its_resubmission(desk, add, as_sheet):
    def run(status):
        report = json.dumps({"tests": [{"name": "t", "status": status}]})
        return f"id,t\na,{status}\n" if as_sheet else {"a.json": report}

    add(run("failed"))
    desk.add("id,code\na,mended\n")
    assert (add(run("failed")).outdated, verdicts(desk)) == (["a"], {})
    add(run("passed"))
    assert (add(run("failed")).outdated, verdicts(desk)) == (["a"], {"a": {"t": True}})
    add(run("failed"), rerun=True)
    assert (add(run("failed")).unchanged, verdicts(desk)) == (["a"], {"a": {"t": False}})


def test_undoing_the_results_that_decide_an_option_is_asked_about(desk, add):
    add("id,t\na,fail\n")
    fb.edit_rubric(desk.course, "q", options=[fb.RubricOption("wrong", "Wrong", test="t")])
    with pytest.raises(
        InputError, match=r"the test 't', which decides the option 'Wrong'.*--force"
    ):
        fb.undo_import(desk.course)
    assert desk.book().decision[0, 0] == fb.YES
    fb.undo_import(desk.course, force=True)
    assert desk.book().decision[0, 0] == fb.DEFERRED


def test_a_terminals_colours_are_no_part_of_a_name_or_an_output(desk, add):
    red = {"name": "\x1b[31msum\x1b[0m", "status": "failed", "output": "\x1b[1;31mE\x1b[m 0 != 1\0"}
    add({"a.json": json.dumps({"tests": [red]}), "b.json": passing("sum")})
    assert stored(desk) == {
        "a": [("sum", False, None, "E 0 != 1\ufffd")],
        "b": [("sum", True, None, "")],
    }
