"""The web app, through Flask's test client."""

import csv
import io
import json
import re
import socket
import threading
import zipfile

import pytest

from metalearn.feedback import (
    Course,
    RubricOption,
    edit_rubric,
    label,
    label_history,
    read_gradebook,
    read_rubric,
    release_question,
    start_trial,
)
from metalearn.feedback.gradebook import store_assessment
from metalearn.feedback.intake import add_uploads
from metalearn.feedback.records import NO, OPEN, YES, Assessment, Reason, Upload, Work
from metalearn.feedback.students import open_disputes, released_students, student_feedback
from metalearn.feedback.web import access, create_app, serve, student_files, worker
from metalearn.feedback.web.rendering import link

Q, EVIL = "exam/1 ?&é", '<img src=x onerror="alert(1)">'
LOOP = "a/b: c%"
OPTIONS = (
    RubricOption(LOOP, f"Loops {EVIL}", EVIL, f"Mind the loop {EVIL}", -2),
    RubricOption("prints", "Prints", "Output", points=-1, exclusive=True),
    RubricOption("silent", "Is silent", "Output", exclusive=True),
)
IDS = [f"../{n} {EVIL}" for n in range(12)]
PAGES = "rubric", "grade", "audit", "overview", "trial", "release", "submissions"


@pytest.fixture
def course(tmp_path):
    """Twelve submissions, of which the last two are the same."""
    texts = [f"def f(x):\n    # {EVIL}\n    return x + {min(n, 10)}\n" for n in range(12)]
    work = [
        Work(key, text, name=f"Student {n} {EVIL}", groups={"section": "AB"[n % 2]})
        for n, (key, text) in enumerate(zip(IDS, texts, strict=True))
    ]
    with Course(tmp_path / "course", create=True) as course:
        add_uploads(course, [Upload(Q, tuple(work), OPTIONS, EVIL, "python", 5)], "a test")
        yield course


@pytest.fixture
def start(course):
    apps = []

    def start(**settings):
        apps.append(create_app(course, use_model="model" in settings, **settings))
        return apps[-1]

    yield start
    for app in apps:
        app.extensions["site"].worker.close()


@pytest.fixture
def app(start):
    return start()


@pytest.fixture
def grader(app):
    return Grader(app)


class Grader:
    """A client that is signed in, and asks about the question."""

    def __init__(self, app, name="first", prefix=""):
        self.client, self.prefix = app.test_client(), prefix
        token = app.extensions["site"].course.token
        self.client.get(f"{prefix}/?token={token}")
        page = self.get("sign-in")
        self.csrf = re.search(r'name="csrf" value="(\w+)"', page.text)[1]
        self.post("sign-in", {"name": name})

    def get(self, path, **query):
        return self.client.get(f"{self.prefix}/{link(path, **{'q': Q} | query)}")

    def post(self, path, form=(), **query):
        address = f"{self.prefix}/{link(path, q=Q, **query)}"
        return self.client.post(address, data={"csrf": self.csrf, **dict(form)})

    def api(self, name, body=None, **query):
        address, headers = f"/api/{link(name, q=Q, **query)}", {"X-CSRF-Token": self.csrf}
        return self.client.post(address, json=body or {"skip": []}, headers=headers)

    def mark(self, key, marks):
        answer = self.get("api/card", s=key).json["answer"]
        return self.api("label", {"answer": answer, "marks": marks}, s=key)


def predicted(course):
    """The model says yes to the loop and no to printing, and defers silence."""
    book = read_gradebook(course, Q)
    answers, marks = book.answers[:11], book.marks[:11]
    said = Assessment(
        0 * marks + [[0.95, 0.02, 0.4]],
        0 * marks + [[YES, NO, OPEN]],
        0 * marks + [[0, 0, Reason.UNFAMILIAR]],
        book.order,
        {0.8: 3, 0.9: 11},
    )
    store_assessment(course, book.rubric, answers, marks, said)


def released(course):
    """Releases the question, and returns the students' tokens."""
    label(course, Q, IDS[0], {LOOP: True, "prints": False, "silent": False})
    predicted(course)
    release_question(course, Q, None)
    return [student.token for student in released_students(course)]


def rubric_form(grader):
    form = {"row": ["1", "2"], "id-1": "prints", "name-1": "Renamed", "points-1": "-1.5"}
    form |= {"name-2": "Off by one", "target": "95", "base_points": "7", "language": "python"}
    return form | {"version": re.search(r'"version" value="(\w+)"', grader.get("rubric").text)[1]}


def test_every_route_of_the_instructor_needs_her_token_and_every_post_the_forms(app, grader):
    rules = [rule for rule in app.url_map.iter_rules() if rule.endpoint.startswith("graders")]
    assert len(rules) > 20
    for rule in rules:
        for method in rule.methods & {"GET", "POST"}:
            assert app.test_client().open(rule.rule, method=method).status_code == 403
        if "POST" in rule.methods:
            assert grader.client.post(rule.rule, data={"csrf": "é"}).status_code == 403
    assert app.test_client().get("/?token=é").status_code == 403


def test_the_token_becomes_a_cookie_and_a_name_is_needed(app, course):
    client = app.test_client()
    response = client.get(f"/?token={course.token}")
    cookie = response.headers["Set-Cookie"]
    assert response.location == "./"
    assert "HttpOnly" in cookie
    assert "SameSite=Lax" in cookie
    assert course.token not in cookie
    assert client.get("/").location == "sign-in"
    grader = Grader(app)
    assert grader.post("sign-in", {"name": " "}).status_code == 400
    grader.post("sign-out")
    assert grader.get("").status_code == 403


def test_pages_are_private_and_escape_what_people_wrote(app, course, grader):
    token = released(course)[0]
    said = {"agrees:": "no", "comment:": EVIL}
    app.test_client().post(link(f"/s/{token}", q=Q, s=IDS[0]), data=said)
    pages = [grader.get(path, s=IDS[0]) for path in ("", "preview", *PAGES)]
    for page in [*pages, app.test_client().get(f"/s/{token}")]:
        assert page.status_code == 200
        assert "<img" not in page.text
        assert course.token not in page.text
        assert page.headers["Cache-Control"] == "no-store"
        assert page.headers["Referrer-Policy"] == "no-referrer"
        assert "unsafe" not in page.headers["Content-Security-Policy"]
    card = "".join(Grader(app, EVIL).get("api/card", s=IDS[0]).json["html"].values())
    assert "&lt;img" in card
    assert "<img" not in card


def test_bad_requests_get_readable_answers(grader):
    for response, status, words in [
        (grader.get("rubric", q="other"), 404, "no question"),
        (grader.get("rubric", q=None), 400, "incomplete"),
        (grader.get("grade", s="nobody"), 404, "no submission"),
        (grader.get("grade", queue="other"), 404, "no queue"),
        (grader.get("trial", by="height"), 404, "no column"),
        (grader.get("download", file="pages.zip"), 400, "released yet"),
        (grader.get("s/guess"), 404, "no student"),
        (grader.post("audit", {"size": "inf"}), 400, "must be a number"),
        (grader.post("audit", {"size": "5"}), 400, "nothing to audit"),
        (grader.post("rubric", {"prompt": "x" * 5_000_000}), 413, "4 MB"),
        (grader.api("label", [1], s=IDS[0]), 400, "needs `answer`"),
        (grader.api("label", {"answer": 99, "marks": {}}, s=IDS[0]), 409, "import has changed"),
        (grader.api("open", {"skip": [[]]}), 400, "list of ids"),
        (grader.mark(IDS[0], {LOOP: "maybe"}), 400, "True, False or None"),
        (grader.mark(IDS[0], {"other": True}), 404, "no option"),
    ]:
        assert (response.status_code, words in response.text) == (status, True), response.text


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


def test_a_student_reads_disagrees_and_gets_a_reply(app, course, grader):
    tokens, student = released(course), app.test_client()
    checked, unchecked = (student.get(f"/s/{token}").text for token in tokens[:2])
    assert all(words in checked for words in ("Checked by a person", "Score: <b>3</b>", "x + 0"))
    assert all(words in unchecked for words in ("Suggested by a model", "Not checked", "not final"))
    assert "x + 0" not in unchecked

    address, field = link(f"/s/{tokens[1]}", q=Q, s=IDS[1]), "a%2Fb%3A%20c%25"
    form = {f"agrees:{field}": "no", f"comment:{field}": "It ends", "rating": "4"}
    assert student.post(link(f"/s/{tokens[0]}", q=Q, s=IDS[1]), data=form).status_code == 404
    for bad in ({}, form | {"rating": "6"}, form | {"comment:": "Neither"}):
        assert student.post(address, data=bad).status_code == 400
    assert not open_disputes(course, Q)
    assert "It ends" in student.get("/s/" + student.post(address, data=form).location).text

    card = grader.api("open", queue="disputes").json
    assert grader.api("resolve", {"reply": "", "seen": []}, s=card["id"]).status_code == 409
    grader.mark(card["id"], {LOOP: False})
    grader.api("resolve", {"reply": "So it does", "seen": card["disputes"]}, s=card["id"])
    grader.post("release")
    assert all(words in student.get(address).text for words in ("So it does", "has been removed"))
    assert "section: B" in grader.get("trial", by="section").text
    grader.post("withdraw")
    assert "x + 1" not in student.get(address).text


def test_in_a_trial_the_two_sources_have_the_same_page(app, course, grader):
    predicted(course)
    start_trial(course, Q, 0.2, seed=0)
    grader.post("release")
    assert "The trial still has" in grader.get("release").text
    while key := grader.api("open", queue="trial").json["id"]:
        grader.mark(key, {LOOP: True, "prints": False, "silent": False})
    grader.post("release")
    students = released_students(course)
    live = [app.test_client().get(f"/s/{student.token}").text for student in students]
    files = [
        re.sub('data-token=".*?"', "", content.decode()) for _, content in student_files(course)
    ]
    for pages in (live, files):
        assert len({re.sub(r"\d+", "", page) for page in pages}) == 1
    assert "does not mean that your work is correct" in live[0]


def test_downloads_and_responses_that_come_as_files(start, course):
    grader, token = Grader(start(base_url="https://example.edu/cs1/")), released(course)[1]
    rows = list(csv.reader(io.StringIO(grader.get("download", file="links.csv").text)))
    assert rows[2][-1] == f"https://example.edu/cs1/s/{token}"
    assert len(grader.get("download", file="decisions.csv").text.splitlines()) == 1 + 12 * 3
    for name in ("gradescope.zip", "pages.zip"):
        archive = zipfile.ZipFile(io.BytesIO(grader.get("download", file=name).data))
        assert len(archive.namelist()) == 12
        assert not any(".." in each for each in archive.namelist())
    page = archive.read(archive.namelist()[1]).decode()
    assert re.findall(r"https?://[^\"]+", page) == [rows[2][-1]]

    def upload(saved):
        content = saved if isinstance(saved, bytes) else json.dumps(saved).encode()
        response = grader.post("responses", {"files": (io.BytesIO(content), "mine.json")})
        response.request.input_stream.close()
        return response.status_code

    form = {"q": Q, "s": IDS[1], "fields": {"agrees:": "no", "rating": "2"}}
    good = {"format": "metalearn responses 1", "token": token, "forms": [form]}
    for bad in [
        *(b"\xff", b"[" * 100_000, b" " * 1_000_001, [], good | {"token": "\ud800"}),
        good | {"forms": [form, form | {"s": IDS[0]}]},
        good | {"forms": [form, form | {"fields": {"rating": 5}}]},
    ]:
        assert upload(bad) == 400
    assert not open_disputes(course, Q)
    assert upload(good) == upload(good) == 200
    assert (len(open_disputes(course, Q)), student_feedback(course, token)[1][0].rating) == (1, 2)


@pytest.mark.parametrize("prefix", ["", "/cs1/grade"])
def test_a_proxy_may_strip_the_prefix_or_pass_it_on(start, course, prefix):
    app, token = start(base_url="https://example.edu/cs1/grade"), released(course)[0]
    grader = Grader(app, prefix=prefix)
    for path in ("", *PAGES, f"s/{token}"):
        page = grader.get(path)
        assert page.status_code == 200
        assert not re.search(r'(href|src|action)="/', page.text)
    with grader.get("static/grade.js") as script:
        assert script.mimetype == "text/javascript"
    entry = app.test_client().get(f"https://example.edu{prefix}/?token={course.token}")
    assert "Secure" in entry.headers["Set-Cookie"]


def test_serve_explains_bad_settings(course):
    with socket.create_server(("127.0.0.1", 0)) as taken, pytest.raises(OSError, match="in use"):
        serve(course, port=taken.getsockname()[1])
    with pytest.raises(ValueError, match="port must be"):
        serve(course, port=70_000)
    for url in ("example.edu", "ftp://example.edu", "https://example.edu/?a", "http://a:b"):
        with pytest.raises(ValueError, match="base_url must be"):
            serve(course, port=0, base_url=url)


def test_labelling_works_when_the_model_does_not_load(start, tmp_path):
    (broken := tmp_path / "model.msgpack").write_text("not a model")
    app = start(model=broken)
    grader = Grader(app)
    assert app.extensions["site"].worker.wait(30)
    assert "The model did not load" in grader.get("").text
    assert grader.mark(IDS[0], {LOOP: True}).status_code == 200
    assert "needs the model" in grader.get("api/map").json["error"]


def test_saves_do_not_wait_for_refits_which_are_merged(start, course, tiny_roberta, monkeypatch):
    fitting, proceed, fits = threading.Event(), threading.Event(), []

    def slow_fit(course, question_id, model):
        fits.append(read_rubric(course, question_id).revision)
        fitting.set()
        assert proceed.wait(30)

    monkeypatch.setattr(worker, "predict_question", slow_fit)
    app = start(model=tiny_roberta)
    grader = Grader(app)
    grader.get("grade")
    assert fitting.wait(30)
    for key in IDS[:5]:
        assert grader.mark(key, {LOOP: True}).status_code == 200
    latest = edit_rubric(course, Q, base_points=1).revision
    proceed.set()
    assert app.extensions["site"].worker.wait(30)
    assert fits[1:] == [latest]
