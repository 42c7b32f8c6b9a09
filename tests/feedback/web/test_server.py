"""The server's settings, and the model's thread."""

import socket
import sys
import threading

import pytest

from metalearn.feedback import (
    edit_rubric,
    read_rubric,
    serve,
)
from metalearn.feedback.web import server
from metalearn.feedback.workflow import predicting

from .support import IDS, LOOP, Grader, Q


def test_serve_explains_bad_settings(course):
    with socket.create_server(("127.0.0.1", 0)) as taken, pytest.raises(OSError, match="in use"):
        serve(course, port=taken.getsockname()[1])
    with pytest.raises(ValueError, match="port must be"):
        serve(course, port=70_000)
    for url in ("example.edu", "ftp://example.edu", "https://example.edu/?a", "http://a:b"):
        with pytest.raises(ValueError, match="base_url must be"):
            serve(course, port=0, base_url=url)


def test_bad_settings_leave_no_new_course(tmp_path):
    for settings in ({"port": 70_000}, {"port": 0, "base_url": "example.edu"}):
        with pytest.raises(ValueError, match="must be"):
            serve(tmp_path / "new", **settings)
    assert not (tmp_path / "new").exists()


@pytest.mark.skipif(sys.platform == "win32", reason="Windows has no such limit")
def test_connections_stay_within_the_files_that_the_system_allows(monkeypatch):
    import resource

    def connections_and_files(soft, hard):
        limits = [(soft, hard)]
        monkeypatch.setattr(resource, "getrlimit", lambda kind: limits[-1])
        monkeypatch.setattr(resource, "setrlimit", lambda kind, pair: limits.append(pair))
        return server.connection_limit(), limits[-1][0]

    assert connections_and_files(256, resource.RLIM_INFINITY) == (500, 1564)  # macOS
    assert connections_and_files(256, 256) == (64, 256)
    assert connections_and_files(256, 1024) == (320, 1024)
    assert connections_and_files(65536, 65536) == (500, 65536)
    with pytest.raises(OSError, match="only 40 files"):
        connections_and_files(40, 40)


def test_labelling_works_when_the_model_does_not_load(start, tmp_path):
    (broken := tmp_path / "model.msgpack").write_text("not a model")
    app = start(model=broken)
    grader = Grader(app)
    assert app.extensions["site"].worker.wait(30)
    assert f"The model did not load: {broken} is" in grader.get("").text
    assert grader.mark(IDS[0], {LOOP: True}).status_code == 200
    assert "needs the model" in grader.get("api/map").json["error"]


def test_a_bug_in_a_refit_is_logged_with_its_traceback(start, tiny_roberta, monkeypatch, caplog):
    monkeypatch.setattr(predicting, "predict_question", lambda *arguments: int("a private detail"))
    app = start(model=tiny_roberta)
    grader = Grader(app)
    grader.get("grade")
    assert app.extensions["site"].worker.wait(30)
    message = grader.get("api/status").json["message"]
    assert ("The model failed" in message, "private detail" in message) == (True, False)
    assert "Traceback" in caplog.text


def test_saves_do_not_wait_for_refits_which_are_merged(start, course, tiny_roberta, monkeypatch):
    fitting, proceed, fits = threading.Event(), threading.Event(), []

    def slow_fit(course, question_id, model):
        fits.append(read_rubric(course, question_id).revision)
        fitting.set()
        assert proceed.wait(30)

    monkeypatch.setattr(predicting, "predict_question", slow_fit)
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
