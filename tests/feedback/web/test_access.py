"""Who may see what, and what bad requests get."""

import re

import pytest

from metalearn.feedback.workflow.checks import audits

from ..support import on_page
from .support import EVIL, IDS, LOOP, PAGES, Grader, released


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


def test_a_name_is_one_browsers_until_another_takes_it_over(app):
    ann, other = Grader(app, "Ann Lee"), Grader(app, "Bo")
    assert ann.post("sign-in", {"name": "Ann Lee"}).status_code == 303
    refused = other.post("sign-in", {"name": " ann  LEE"})
    assert (refused.status_code, "Ann Lee is signed in already" in refused.text) == (409, True)
    assert other.post("sign-in", {"name": "ann lee", "take_over": "1"}).status_code == 303
    assert ">Ann Lee</a>" in other.get("").text
    assert (ann.get("").location, ann.api("undo").status_code) == ("sign-in", 403)
    assert ann.post("audit", {"size": "1"}).status_code == 403
    other.post("sign-out")
    assert ann.post("sign-in", {"name": "Ann Lee"}).status_code == 303


def test_a_form_from_another_site_is_refused_even_with_the_forms_token(grader):
    def sent_from(place):
        form, headers = {"csrf": grader.csrf, "name": "other"}, {"Sec-Fetch-Site": place}
        return grader.client.post("/sign-in", data=form, headers=headers).status_code

    assert [*map(sent_from, ("cross-site", "same-site", "same-origin"))] == [403, 403, 303]


def test_pages_are_private_and_escape_what_people_wrote(app, course, grader):
    token = released(course)[0]
    said = {"agrees:": "no", "comment:": EVIL}
    sent = app.test_client().post(f"/s/{token}", data=on_page(course, IDS[0], said))
    assert sent.status_code == 303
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
    saw = grader.get("api/card", s=IDS[0]).json | {"marks": {}}
    for response, status, words in [
        (grader.get("rubric", q="other"), 404, "no question"),
        (grader.get("rubric", q=None), 400, "incomplete"),
        (grader.get("grade", s="nobody"), 404, "no submission"),
        (grader.get("grade", queue="other"), 404, "no queue"),
        (grader.get("trial", by="height"), 404, "no column"),
        (grader.get("download", file="pages.zip"), 400, "released yet"),
        (grader.get("s/guess"), 404, "no student"),
        (grader.post("audit", {"size": "inf"}), 400, "should be a valid integer"),
        (grader.post("audit", {"size": "5"}), 400, "nothing to audit"),
        (grader.post("rubric", {"prompt": "x" * 5_000_000}), 413, "4 MB"),
        (grader.api("label", [1], s=IDS[0]), 400, "should be a valid dictionary"),
        (grader.api("label", {"marks": {}}, s=IDS[0]), 400, "answer is missing"),
        (grader.api("label", saw | {"answer": 99}, s=IDS[0]), 409, "import has changed"),
        (grader.api("open", {"skip": [[]]}), 400, "should be a valid string"),
        (grader.mark(IDS[0], {LOOP: "maybe"}), 400, "should be a valid boolean"),
        (grader.mark(IDS[0], {"other": True}), 404, "no option"),
    ]:
        assert (response.status_code, words in response.text) == (status, True), response.text


@pytest.mark.parametrize("kind", [ValueError, KeyError, LookupError])
def test_a_bug_is_logged_with_its_traceback_and_not_shown(kind, grader, monkeypatch, caplog):
    def broken(course, question_id):
        raise kind("a private detail")

    monkeypatch.setattr(audits, "all_findings", broken)
    response = grader.get("audit")
    assert (response.status_code, "private detail" in response.text) == (500, False)
    assert [record.exc_info[0] for record in caplog.records] == [kind]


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
    with grader.get("static/base.css") as style:
        assert (style.status_code, style.mimetype) == (200, "text/css")
    entry = app.test_client().get(f"https://example.edu{prefix}/?token={course.token}")
    assert "Secure" in entry.headers["Set-Cookie"]
