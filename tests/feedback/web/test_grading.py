"""The instructor's pages, from import to audit."""

import io
import re

import numpy as np

from metalearn.feedback import (
    RubricOption,
    label,
    label_history,
    read_gradebook,
    read_rubric,
)
from metalearn.feedback.gradebook import store_assessment
from metalearn.feedback.intake import add_uploads
from metalearn.feedback.records import NO, OPEN, YES, Assessment, Reason, Upload, Work
from metalearn.feedback.web import access, home

from .support import IDS, LOOP, PAGES, Grader, Q, predicted


def rubric_form(grader):
    form = {"row": ["1", "2"], "id-1": "prints", "name-1": "Renamed", "points-1": "-1.5"}
    form |= {"name-2": "Off by one", "target": "95", "base_points": "7", "language": "python"}
    return form | {"version": re.search(r'"version" value="(\w+)"', grader.get("rubric").text)[1]}


def test_graders_label_apart_and_undo_their_own(app, course, grader):
    second = Grader(app, "second")
    mine, theirs = grader.api("open").json["id"], second.api("open").json["id"]
    assert mine != theirs
    assert grader.api("open", {"skip": [mine]}).json["id"] not in (mine, theirs)
    assert "second has this open" in grader.get("api/card", s=theirs).json["html"]["about"]

    assert second.mark(IDS[10], {"prints": True}).json["marks"] == {"prints": True, "silent": False}
    grader.mark(mine, {LOOP: True})
    card = grader.get("api/card", s=IDS[11]).json
    assert "2 identical" in card["html"]["about"]
    assert [(o["mark"], o["by"]) for o in card["options"]] == [
        (None, None),
        (True, "second"),
        (False, "second"),
    ]
    assert second.api("undo").json["id"] == IDS[10]
    assert second.api("undo").json["id"] is None
    assert [(x.grader, x.undone) for x in label_history(course, Q, mine)] == [("first", False)]


def test_an_audit_hides_the_model_everywhere_and_then_scores_it(course, grader):
    predicted(course)
    views = [option["model"] for option in grader.api("open").json["options"]]
    assert [view["decision"] for view in views] == [True, False, None]
    assert views[2]["reason"] == "unlike any labelled"

    assert "queue=audit" in grader.post("audit", {"size": "1"}).location
    key = grader.api("open", queue="audit").json["id"]
    assert not any(option["model"] for option in grader.get("api/card", s=key).json["options"])
    assert "Loops" not in grader.get("submissions", words=key).text.partition("<table")[2]
    grader.mark(key, {LOOP: True, "prints": True})
    assert grader.api("open", queue="audit").json["id"] is None
    assert "<b>50%</b>" in grader.get("audit").text
    grader.post("target", {"target": "0.8"})
    assert read_rubric(course, Q).target_precision == 0.8


def test_an_option_that_lacks_a_yes_says_so_on_the_grading_screen(course, grader, monkeypatch):
    monkeypatch.setattr(home, "_PATIENCE", 1)
    label(course, Q, IDS[0], {LOOP: True, "silent": False})
    book = read_gradebook(course, Q)
    same = np.ones_like(book.marks[:11])
    said = Assessment(0.5 * same, OPEN * same, Reason.FEW_LABELS * same, book.order, {0.9: 10})
    store_assessment(course, book.rubric, book.answers[:11], book.marks[:11], said)
    card = grader.get("api/card", s=IDS[1]).json
    reasons = [option["model"]["reason"] for option in card["options"]]
    assert reasons == ["needs a labelled no", "too few labels", "needs a labelled yes"]
    assert "Is silent" in card["html"]["untaught"]
    assert "every target leaves you all 11" in grader.get("audit").text


def test_the_rubric_is_edited_without_losing_labels_or_another_edit(course, grader):
    label(course, Q, IDS[0], {"prints": True})
    form = rubric_form(grader)
    label(course, Q, IDS[1], {"prints": False})
    refused = grader.post("rubric", form | {"points-2": "many"})
    assert (refused.status_code, "Off by one" in refused.text) == (400, True)
    assert grader.post("rubric", form).status_code == 303
    rubric = read_rubric(course, Q)
    assert rubric.options == (
        RubricOption("prints", "Renamed", points=-1.5),
        RubricOption("off-by-one", "Off by one"),
    )
    assert (rubric.base_points, rubric.target_precision) == (7, 0.95)
    assert read_gradebook(course, Q).marks[:2, 0].tolist() == [YES, NO]
    assert grader.get("rubric").text.count('aria-label="Removed" checked') == 2

    form = rubric_form(grader)
    added = {"name": "Silent", "item": "", "feedback": "", "points": ""}
    assert grader.api("option", added).json["id"] == "silent-2"
    assert grader.api("option", added).status_code == 400
    stale = grader.post("rubric", form | {"name-1": "Mine"})
    assert (stale.status_code, "Mine" in stale.text, "silent-2" in stale.text) == (409, True, True)
    assert read_rubric(course, Q).options[0].name == "Renamed"


def test_uploads_are_imported_or_refused_whole(course, grader, monkeypatch):
    def upload(content):
        return grader.post("", {"file": (io.BytesIO(content), "../../week 2.csv")})

    assert "Nothing was imported" in upload(b"id,text\n1,a\n1,b\n").text
    page = upload(b"id,text\n1,a\n2,a\n3,\n").text
    assert all(words in page for words in ("3 new", "duplicate: 1", "empty: 1", "Write the rubric"))
    for path in PAGES:
        assert grader.get(path, q="week 2").status_code == 200
    assert "1 submission: empty" in grader.get("submissions", q="week 2", note="empty").text
    monkeypatch.setattr(access, "MAX_UPLOAD_BYTES", 1000)
    assert upload(b"x" * 2000).status_code == 413


def test_a_search_ignores_case_in_any_alphabet(course, grader):
    work = Work("a", "x = 1", name="Émile"), Work("b", "print('Привет')", name="Zoe")
    add_uploads(course, [Upload(Q, work)], "a test")
    for words, expected in [("émile", ["Émile"]), (" ПРИВЕТ", ["Zoe"]), ("", ["Émile", "Zoe"])]:
        page = grader.get("submissions", words=words).text
        assert [name for name in ("Émile", "Zoe") if name in page] == expected
