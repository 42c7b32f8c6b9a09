"""The server's settings, and the model's thread."""

import socket
import threading

import pytest

from metalearn.feedback import (
    edit_rubric,
    read_rubric,
    serve,
)
from metalearn.feedback.web import worker

from .support import IDS, LOOP, Grader, Q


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
