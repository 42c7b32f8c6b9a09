"""What a card shows, and what the end of a queue says."""

import html
import re

import pytest

from metalearn.feedback import (
    RubricOption,
    audit_report,
    draw_audit,
    edit_rubric,
    import_work,
    label,
    read_gradebook,
)
from metalearn.feedback.records import uploads
from metalearn.feedback.records.gradebooks import DEFERRED, NO, YES, Assessment, Forecast, Reason
from metalearn.feedback.store.gradebook import store_assessment
from metalearn.feedback.store.results import write_results
from metalearn.feedback.web.differences import differences
from metalearn.feedback.workflow.adjusting import adjust
from metalearn.feedback.workflow.live.standing import Standing
from metalearn.feedback.workflow.release.releasing import release_question
from metalearn.feedback.workflow.release.responses import record_form
from metalearn.feedback.workflow.training import labelled_questions

from ..support import on_page
from .screens import Screen, group_answers, resubmit
from .support import EVIL, IDS, LOOP, OPTIONS, Q, released

ALL_NO = dict.fromkeys((option.option_id for option in OPTIONS), False)


@pytest.fixture
def screen(app):
    return Screen(app)


def assessed(course, deferred=0, reason=Reason.UNCERTAIN):
    """The model takes every answer to have the loop's fault, and defers the first few whole."""
    book = read_gradebook(course, Q)
    marks = book.marks[:11]
    decision, reasons = 0 * marks + [[YES, NO, NO]], 0 * marks
    decision[:deferred], reasons[:deferred] = DEFERRED, reason
    said = Assessment(0 * marks + [[0.9, 0.1, 0.1]], decision, reasons, book.order)
    store_assessment(course, book.rubric, book.answers[:11], marks, said)


def words(part):
    return " ".join(re.sub("<[^>]*>", "", part).split())


def test_the_score_is_that_of_the_export(course, screen):
    adjust(course, Q, IDS[0], points=0.25)
    edit_rubric(course, Q, ceiling=5)
    assessed(course)
    card = screen.open(IDS[0])
    assert read_gradebook(course, Q).scores[0] == 3.25
    assert words(card["html"]["score"]) == (
        "Score 3.25 out of 5, with what the model decided; 5 if the rest are no"
    )
    blind = screen.open(IDS[0], queue="audit")
    assert "3.25" not in str(blind)


def test_no_score_is_promised_for_enter_where_it_labels_nothing(course, screen):
    assessed(course)
    for queue, promised in {"label": True, "disputes": False}.items():
        assert ("if the rest" in screen.open(IDS[0], queue=queue)["html"]["score"]) == promised


@pytest.mark.parametrize(
    ("name", "served_as", "disposition"),
    [
        ("scans/Émile.PDF", "application/pdf", "inline"),
        ("photo.jpg", "image/jpeg", "inline"),
        ("drawing.svg", "application/octet-stream", "attachment"),
        ('two\r\nlines".html', "application/octet-stream", "attachment"),
    ],
)
def test_an_unreadable_file_opens_from_its_card(app, course, screen, name, served_as, disposition):
    course.write("INSERT INTO originals (answer, name, content) VALUES (1, ?, ?)", name, b"\0\xff")
    address = html.unescape(re.search('href="(.*?)"', screen.open()["html"]["work"])[1])
    reply = screen.client.get(address)
    assert (reply.data, reply.mimetype) == (b"\0\xff", served_as)
    assert reply.headers["Content-Disposition"].startswith(disposition)
    assert screen.get("original", s=IDS[1], name=name).status_code == 404
    assert app.test_client().get(address).status_code != 200


def test_each_imported_pdf_has_a_card_and_labels_of_its_own(course, screen, tmp_path):
    (folder := tmp_path / "scans").mkdir()
    for name in ("a", "b"):
        (folder / f"{name}.pdf").write_bytes(b"%PDF-1.4\n\0\xff" + name.encode())
    import_work(course, folder, question=Q)
    address = html.unescape(re.search('href="(.*?)"', screen.open("b")["html"]["work"])[1])
    assert screen.client.get(address).data.endswith(b"\xffb")
    screen.label(ALL_NO)()
    assert read_gradebook(course, Q).marks[-2:, 0].tolist() == [-1, 0]


def test_the_queue_ends_where_she_can_stop(course, screen):
    assessed(course, deferred=1)
    assert [o["model"]["suggestion"] for o in screen.open()["options"]] == [True, False, False]
    screen.label(ALL_NO)()
    assert "yet to see your latest labels" in screen.open()["html"]["end"]
    assessed(course)
    end = words(screen.open()["html"]["end"])
    assert all(part in end for part in ("You can stop", "the other 11", "Grade more anyway"))
    assert screen.open(needed=False)["id"] == IDS[1]


def test_the_pages_give_the_forecasts_range_and_say_when_the_model_cannot_help(
    app, course, screen, monkeypatch
):
    def pages():
        return screen.open()["html"]["progress"], screen.get("").text, screen.get("audit").text

    label(course, Q, IDS[11], ALL_NO)
    assessed(course, deferred=5)
    book = read_gradebook(course, Q)._replace(forecasts={0.05: Forecast(2, 3, 7)})
    monkeypatch.setattr(app.extensions["site"], "question", lambda *_, **__: Standing(course, book))
    for stuck in (False, True):
        outlook = Standing(course, book).outlook._replace(cannot_help=stuck)
        monkeypatch.setattr(Standing, "outlook", outlook)
        assert [("2 to 7" in x, "cannot help" in x) for x in pages()] == [(True, stuck)] * 3


def test_a_promise_reads_as_she_typed_it(course, screen):
    edit_rubric(course, Q, max_wrong=0.025)
    assessed(course)
    assert "Your limit is 2.5% of all 12" in screen.open()["html"]["end"]
    assert "At 2.5%, that is" in screen.get("rubric").text


def test_the_end_of_a_queue_counts_only_what_she_skipped(app, course, screen):
    assessed(course, deferred=2)
    Screen(app, "second").open()
    end = words(screen.open(skip=IDS[1:5])["html"]["end"])
    assert "You skipped 1 answer." in end
    assert "second has 1 answer open" in end
    label(course, Q, IDS[1], ALL_NO)
    assert "skipped" not in screen.open(skip=IDS[1:5])["html"]["end"]


def test_a_random_check_hides_the_models_view(course, screen):
    assessed(course, deferred=1, reason=Reason.RANDOM_CHECK)
    card = screen.open()
    assert [option["model"] for option in card["options"]] == [None] * 3
    assert "at random" in card["html"]["purpose"]
    assessed(course)
    assert screen.get("api/card", s=IDS[0], blind=1).json["options"] == card["options"]


def test_failing_tests_are_shown_and_a_tied_option_follows_its_test(course, screen):
    tests = [uploads.TestResult("sums", False, 0, EVIL), uploads.TestResult("runs", True, 1, "")]
    write_results(course, "junit", {1: tests})
    edit_rubric(course, Q, options=[RubricOption("a", "Wrong sum", points=-4, test="sums")])
    card = screen.open(IDS[0])
    assert "Fails 1 of 2 tests" in card["html"]["tests"]
    assert "<img" not in card["html"]["tests"]
    assert card["options"][0]["verdict"] is True
    assert words(card["html"]["score"]) == "Score 1 out of 5"
    assert screen.open(IDS[1])["options"][0]["verdict"] is None


def test_tying_a_new_option_keeps_her_answers_hers(course, screen):
    label(course, Q, IDS[0], ALL_NO)
    write_results(course, "junit", {1: [uploads.TestResult("sums", False)]})
    edit_rubric(course, Q, options=[*OPTIONS, RubricOption("a", "Wrong sum", test="sums")])
    assert screen.client.application.extensions["site"].question(Q).progress.person == 1


def test_an_answer_whose_tied_option_is_left_to_its_test_is_finished(course, screen):
    failed = [uploads.TestResult("sums", False)]
    write_results(course, "junit", dict.fromkeys(range(1, 13), failed))
    assessed(course)
    edit_rubric(course, Q, options=[*OPTIONS, RubricOption("a", "Wrong sum", test="sums")])
    assert [each["left_to_test"] for each in screen.open(IDS[0])["options"]] == [False] * 3 + [True]
    label(course, Q, IDS[0], ALL_NO | {"a": False})
    label(course, Q, IDS[1], ALL_NO)
    assert screen.open(needed=False)["id"] == IDS[2]
    assert screen.get("submissions").text.count("Graded by a person") == 2
    assert "Yes, by the model or a test" in screen.get("overview").text
    (taught,) = labelled_questions(course)
    assert [each.labels for each in taught.submissions] == [set(), {"a"}]
    release_question(course, Q, None)
    assert "A person checked this answer" in screen.get("preview", s=IDS[1]).text

    assert draw_audit(course, Q, 12) == 9  # One more was shown with its suggestions.
    assert not screen.open(queue="audit")["options"][3]["left_to_test"]


def test_a_group_is_labelled_and_undone_at_once(app, course, screen, monkeypatch):
    group_answers(monkeypatch)
    card = screen.open()
    assert [member["id"] for member in card["alike"]] == IDS[1:3]
    assert re.findall("<ins>(.*?)</ins>", card["html"]["alike"])[1:] == ["1", "2"]
    assert "<img" not in card["html"]["alike"]
    assert Screen(app, "second").open()["id"] == IDS[3]
    screen.label(ALL_NO, together=True)()
    assert read_gradebook(course, Q).marks[:4, 0].tolist() == [0, 0, 0, -1]
    assert screen.undo()().json == {"id": IDS[0], "alike": IDS[1:3]}
    assert read_gradebook(course, Q).marks.max() == -1

    resubmit(course, 2, "x = 1")
    assert screen.label(ALL_NO, together=True)().status_code == 409
    assert read_gradebook(course, Q).marks.max() == -1


def test_a_groups_first_answer_opens_with_the_rest_and_an_untick_lasts(app, screen, monkeypatch):
    def members(key):
        return [(each["id"], each["unticked"]) for each in screen.open(key)["alike"]]

    group_answers(monkeypatch)
    screen.open()
    stale = screen.label(ALL_NO, together=True)
    screen.tick(screen.card["alike"][1:], False)()
    assert members(None) == [(IDS[1], False), (IDS[2], True)]
    assert "unticked" in stale().json["error"]
    screen.label(ALL_NO, together=True)()
    assert (members(IDS[1]), members(IDS[0])) == ([], [(IDS[1], False)])
    assert screen.open(IDS[0], queue="audit")["alike"] == []


def test_an_answer_that_lacks_only_a_verdict_waits_for_it(course, screen):
    edit_rubric(course, Q, options=[RubricOption("a", "Sum", points=-1, test="sums"), OPTIONS[0]])
    card = screen.open()
    assert [option["untested"] for option in card["options"]] == [True, False]
    assert words(card["html"]["score"]) == "No score yet"
    for key in IDS:
        label(course, Q, key, {LOOP: False})
    end = words(screen.open()["html"]["end"])
    assert ("11 answers still lack the result" in end, "Grade more" in end) == (True, False)
    assert screen.open(untested=True)["id"] == IDS[0]


def test_an_audit_counts_a_blind_correction_and_no_accepted_suggestion(app, course, screen):
    assessed(course)
    suggested = ALL_NO | {LOOP: True}
    screen.open(IDS[0])
    draw_audit(course, Q, 12)
    screen.label(suggested)()
    for marks in (suggested, {LOOP: False}):
        screen.open(IDS[1], queue="audit")
        screen.label(marks)()
    assert "wrong on 1 of the 1 graded" in screen.get("audit").text
    screen.open(IDS[1], queue="audit")
    assert screen.label({LOOP: True})().status_code == 200
    assert "wrong on 1 of the 1 graded" in screen.get("audit").text


def test_an_audit_draws_no_answer_whose_suggestions_were_shown_on_any_page(course, screen):
    screen.open(IDS[3])  # The model has no view yet.
    assessed(course)
    screen.open(IDS[0])
    screen.get("api/card", s=IDS[1])
    screen.open(IDS[2])
    screen.label(ALL_NO | {LOOP: True})()
    screen.undo()()
    assert draw_audit(course, Q, 12) == 9
    waiting = Standing(course, read_gradebook(course, Q)).queues["audit"]
    assert sorted(waiting.clip(max=10)) == [*range(3, 11)]  # The last two are copies.


def test_an_audit_is_refused_if_every_suggestion_was_shown_but_not_for_a_new_option(course, screen):
    assessed(course)
    for key in IDS:
        screen.open(key)
    assert "none can be graded blind" in screen.post("audit", {"size": 5}).text
    assert not course.rows("SELECT * FROM audits")
    for key in IDS:
        label(course, Q, key, ALL_NO)
    edit_rubric(course, Q, options=[*OPTIONS, RubricOption("new", "New")])
    book = read_gradebook(course, Q)
    zeros = 0 * book.marks[:11]
    said = Assessment(zeros + 0.1, zeros + NO, zeros, book.order)
    store_assessment(course, book.rubric, book.answers[:11], book.marks[:11], said)
    assert draw_audit(course, Q, 5) == 5


def test_a_draw_whose_dispute_was_read_is_no_longer_graded_blind(course, screen):
    token = released(course)[1]
    draw_audit(course, Q, 12)
    record_form(course, token, on_page(course, IDS[1], {"agrees:": "no"}))
    screen.open(IDS[1], queue="disputes")
    screen.open(IDS[1], queue="audit")
    assert screen.label(ALL_NO)().status_code == 200
    assert audit_report(course, Q)[:2] == (10, 0)


def test_a_group_leaves_out_what_is_labelled_or_fails_other_tests(course, screen, monkeypatch):
    group_answers(monkeypatch)
    label(course, Q, IDS[1], {LOOP: True})
    write_results(course, "junit", {3: [uploads.TestResult("sums", False, 0, "")]})
    assert (screen.open()["id"], screen.card["alike"]) == (IDS[0], [])


def test_a_group_leaves_out_what_lacks_a_tied_verdict(course, screen, monkeypatch):
    group_answers(monkeypatch)
    write_results(course, "junit", {key: [uploads.TestResult("sums", True)] for key in (1, 2)})
    edit_rubric(course, Q, options=[*OPTIONS, RubricOption("a", "Wrong sum", test="sums")])
    assert [member["id"] for member in screen.open()["alike"]] == [IDS[1]]


def test_a_group_leaves_out_what_is_decided_or_is_a_check(course, screen, monkeypatch):
    group_answers(monkeypatch)
    assessed(course, deferred=2)
    assert [member["id"] for member in screen.open()["alike"]] == [IDS[1]]
    label(course, Q, IDS[9], ALL_NO)
    assessed(course, deferred=2, reason=Reason.RANDOM_CHECK)
    assert screen.open()["alike"] == []


@pytest.mark.parametrize(
    ("first", "other", "marked"),
    [
        ("x < n", "x <= n", ["<ins>=</ins>"]),
        ("if a:\n  b\nc", "if a:\n  b\n  c", ["<ins>  </ins>"]),
        ("if a:\n  b\n  c", "if a:\n  b\nc", ["<del>⇤</del>"]),
        ('print("a  b")', 'print("a b")', ["<ins>&quot;a b&quot;</ins>"]),
        ("`a b\nc`", "`a  b\nc`", ["<ins>`a  b</ins>", "<ins>c`</ins>"]),
        ("a b <c>", "a  b", ["<del>&lt;c&gt;</del>"]),
        ("a", "a\nb\nc", ["<ins>b</ins>", "<ins>c</ins>"]),
    ],
)
def test_differences_are_marked(first, other, marked):
    text = differences(first, other, "python")
    assert re.findall("<(?:ins|del)>.*?</(?:ins|del)>", text) == marked
    assert text.count("data-line") == other.count("\n") + 1


def test_only_lines_that_both_programs_have_are_folded():
    lines = [f"f({n});" for n in range(14)]
    other = [f"  {line}" for line in lines]
    other[5], other[12] = "g(5);", "f (12);"
    text = differences("\n".join(lines), "\n".join(other), "c")
    assert text.count("data-line") == 14
    unfolded = re.sub("<details>.*?</details>", "", text)
    assert re.findall('data-line="(.*?)"', unfolded) == ["5", "6", "7"]
    assert re.findall("<ins>(.*?)</ins>", text) == ["g"]
    assert re.findall(r"(\d+) lines are the same", text) == ["4", "7"]
