"""Taking access back: signing out, and replacing the instructor's link and the students'."""

import re

import pytest

from metalearn.feedback.store.course import now
from metalearn.feedback.store.live import access as stored
from metalearn.feedback.store.students import current_token, linked_students
from metalearn.feedback.workflow.access import revoke

from ..support import on_page
from .support import IDS, Grader, released


def with_copied_cookie(app, grader):
    name, client = app.config["SESSION_COOKIE_NAME"], app.test_client()
    client.set_cookie(name, grader.client.get_cookie(name).value)
    return client


def opens(app, path):
    return app.test_client().get(path).status_code in (200, 303)


def test_signing_out_ends_the_cookie_and_says_so(app, grader):
    copy, elsewhere = with_copied_cookie(app, grader), Grader(app, "second")
    assert copy.get("/").status_code == 200
    assert [grader.post("sign-out").location for _ in range(2)] == ["signed-out"] * 2
    page = grader.get("signed-out")
    assert (page.status_code, "You are signed out" in page.text) == (200, True)
    assert grader.csrf not in page.text
    assert (grader.get("").status_code, copy.get("/").status_code) == (403, 403)
    assert elsewhere.get("").status_code == 200
    assert elsewhere.get("signed-out").location == "./"
    assert elsewhere.client.post("/sign-out").status_code == 403


def test_a_sign_in_outlives_the_server_but_not_its_month(start, monkeypatch):
    first = start()
    grader = Grader(first)
    copy = with_copied_cookie(start(), grader)
    assert copy.get("/").status_code == 200
    monkeypatch.setattr(stored, "now", lambda seconds_ago: now(seconds_ago - 32 * 24 * 3600))
    assert "You have been signed out" in copy.get("/").text


def test_replacing_her_link_shuts_out_everyone_else(app, course, grader):
    old, student, other = course.token, released(course)[0], Grader(app, "second")
    assert "second" in grader.get("links").text
    assert grader.post("replace-link", {"write": "1"}).location == "links"
    new = course.token
    grader.post("replace-link", {"write": "1"})
    assert course.token == new != old
    page = grader.get("links").text
    assert (f"/?token={new}" in page, "second" in page) == (True, False)
    assert (other.get("").status_code, other.api("open").status_code) == (403, 403)
    assert [opens(app, f"/?token={token}") for token in (old, new)] == [False, True]
    assert opens(app, f"/s/{student}")
    # A tab that holds unsent labels can send them once its grader has the new link.
    assert Grader(app, "second").csrf == other.csrf


def test_replacing_her_link_from_outside_reaches_a_running_server(app, course, grader):
    (path,) = revoke(course.path).values()
    assert (grader.get("").status_code, opens(app, path)) == (403, True)


def test_replacing_a_students_link_keeps_what_they_said(app, course, grader):
    old, neighbour = released(course)[:2]
    form = on_page(course, IDS[0], {"agrees:": "no", "comment:": "Please look again"})
    client = app.test_client()
    assert client.post(f"/s/{old}", data=form).status_code == 303
    assert f"/s/{old}" in grader.get("links", student=f"https://example.edu/s/{old}?q=a/b").text
    where = grader.post("replace-student-link", student=IDS[0]).location
    (new,) = re.findall(r'value="http://localhost(/s/[\w-]+)"', grader.client.get(where).text)
    assert "Please look again" in client.get(new).text
    assert client.get(f"/s/{old}").status_code == 404
    assert client.post(f"/s/{old}", data=form).status_code == 404
    assert opens(app, f"/s/{neighbour}")
    assert grader.post("replace-student-link", student="nobody").status_code == 404


def test_replacing_every_students_link_ends_those_of_merged_records_too(app, course, grader):
    old, own = released(course), course.token
    course.write("INSERT INTO aliases VALUES ('token', 'merged', ?)", IDS[0])
    assert current_token(course, "merged") == old[0]
    grader.post("replace-student-links")
    assert not any(opens(app, f"/s/{token}") for token in [*old, current_token(course, "merged")])
    assert sum(opens(app, f"/s/{each.token}") for each in linked_students(course)) == len(IDS)
    assert course.token == own
    with pytest.raises(ValueError, match="not both"):
        revoke(course, student=IDS[0], all_students=True)
