"""The instructor's pages, from import to audit."""

import io

from metalearn.feedback import (
    label_history,
    read_rubric,
)
from metalearn.feedback.records.uploads import Upload, Work
from metalearn.feedback.web import access
from metalearn.feedback.workflow.intake.importing import add_uploads
from metalearn.feedback.workflow.live.worker import explained

from .support import IDS, LOOP, PAGES, Grader, Q, predicted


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
    assert views[2]["reason"] == "options conflict"

    assert "queue=audit" in grader.post("audit", {"size": "1"}).location
    key = grader.api("open", queue="audit").json["id"]
    assert not any(option["model"] for option in grader.get("api/card", s=key).json["options"])
    assert "Loops" not in grader.get("submissions", words=key).text.partition("<table")[2]
    grader.mark(key, {LOOP: True, "prints": True})
    assert grader.api("open", queue="audit").json["id"] is None
    assert "<b>50%</b>" in grader.get("audit").text
    grader.post("promise", {"max_wrong": "0.2"})
    assert read_rubric(course, Q).max_wrong == 0.2


def test_uploads_are_imported_or_refused_whole(course, grader, monkeypatch):
    def upload(content):
        return grader.upload(content, "../../week 2.csv")

    assert "Nothing was imported" in upload(b"id,text\n1,a\n1,b\n").text
    page = grader.confirm(upload(b"id,text\n1,a\n2,a\n3,\n")).text
    assert all(words in page for words in ("3 new", "duplicate: 1", "empty: 1", "Write the rubric"))
    for path in PAGES:
        assert grader.get(path, q="week 2").status_code == 200
    assert "1 submission: empty" in grader.get("submissions", q="week 2", note="empty").text
    monkeypatch.setattr(access, "MAX_UPLOAD_BYTES", 1000)
    assert upload(b"x" * 2000).status_code == 413


def test_an_upload_with_an_impossible_encoding_is_refused(grader):
    reply = grader.post("", {"file": (io.BytesIO(b"id,text\n1,a\n"), "a.csv"), "encoding": "a\0b"})
    assert (reply.status_code, "unknown encoding" in reply.text) == (400, True)


def test_a_page_names_a_missing_library_and_hides_a_bug():
    assert explained(ImportError("Install the extra.")) == "Install the extra"
    assert "secret" not in explained(ValueError("secret"))


def test_a_search_ignores_case_in_any_alphabet(course, grader):
    work = Work("a", "x = 1", name="Émile"), Work("b", "print('Привет')", name="Zoe")
    add_uploads(course, [Upload(Q, work)], "a test")
    for words, expected in [("émile", ["Émile"]), (" ПРИВЕТ", ["Zoe"]), ("", ["Émile", "Zoe"])]:
        page = grader.get("submissions", words=words).text
        assert [name for name in ("Émile", "Zoe") if name in page] == expected
