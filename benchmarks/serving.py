#!/usr/bin/env python3
"""Times the pages of `metalearn feedback serve` on loopback, for one very large question.

Run it on an idle machine. In a burst, the students all open their pages at the same moment. In a
stream, each opens a page, sends responses and reads the page again, and the next takes their place
with no pause, so the server is never idle. Then a grader labels meanwhile, so the model refits all
the time. Last, each of the instructor's pages is timed just after a label, when nothing that the
server has kept is valid.

Every answer is different. The encoder is cut to its embeddings, which shortens the set-up and
changes neither a refit nor a page.
"""

import collections
import contextlib
import csv
import functools
import http.client
import itertools
import json
import re
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from concurrent import futures
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

import numpy as np
from absl import app, flags

from metalearn import data, feedback, prototransformer as pt

SUBMISSIONS = flags.DEFINE_integer("submissions", 16_000, "The question's size.", lower_bound=400)
STUDENTS = flags.DEFINE_integer("students", 50, "How many at once.", lower_bound=1)
SECONDS = flags.DEFINE_float("seconds", 8, "For each load. 0 only makes the course.", lower_bound=0)
COURSE = flags.DEFINE_string("course", None, "A folder in which to keep the course for other runs.")
ENCODER = flags.DEFINE_string("encoder", pt.KernelSettings.encoder, "A hub name or a folder.")

QUESTION, LABELLED, REPEATS = "exam", 200, 5
PAGES = (
    *("", "rubric?", "grade?", "api/card?s=s300&", "audit?", "overview?", "api/map?", "trial?"),
    *("trial?by=section&", "release?", "submissions?", "submissions?words=print&"),
)
Times = dict[str, list[float]]


class Client:
    """One connection, which adds the seconds of each named request to `times`."""

    def __init__(self, port: int, times: Times) -> None:
        self.connection, self.times = http.client.HTTPConnection("127.0.0.1", port), times
        self.headers: dict[str, str] = {}

    def send(self, name: str, path: str, body: str | None = None, kind: str = "json") -> str:
        headers, start = self.headers | {"Content-Type": f"application/{kind}"}, time.perf_counter()
        self.connection.request("POST" if body else "GET", path, body and body.encode(), headers)
        response = self.connection.getresponse()
        text = response.read().decode()
        if name:
            self.times[name].append(time.perf_counter() - start)
        if response.status >= 400:
            raise RuntimeError(f"{name or 'A request'} failed with {response.status}: {text}")
        if cookie := response.getheader("Set-Cookie"):
            self.headers["Cookie"] = cookie.partition(";")[0]
        return text

    def submit(self, name: str, path: str, fields: dict[str, str]) -> None:
        self.send(name, path, urlencode(fields), "x-www-form-urlencoded")


class Grader(Client):
    def sign_in(self, token: str) -> None:
        self.send("", f"/?token={token}")
        (secret,) = re.findall(r'name="csrf" content="(\w+)"', self.send("", "/sign-in"))
        self.headers["X-CSRF-Token"] = secret
        self.submit("", "/sign-in", {"name": "benchmark", "take_over": "1"})

    def label_next(self) -> None:
        card = json.loads(self.send("next answer", f"/api/open?q={QUESTION}", '{"skip": []}'))
        marks = {option["id"]: False for option in card["options"]}
        body = json.dumps(
            {key: card[key] for key in ("answer", "layout", "seen")} | {"marks": marks}
        )
        self.send("save labels", f"/api/label?q={QUESTION}&s={card['id']}", body)

    def wait_for_model(self) -> None:
        while json.loads(self.send("", f"/api/status?q={QUESTION}"))["busy"]:
            time.sleep(0.05)


def fill(course: feedback.Course) -> None:
    """Imports, predicts, audits and releases. An answer joins programs for two exercises."""
    rng, parts = np.random.default_rng(0), [*data.generate_course().questions.values()][:2]
    options = [
        feedback.RubricOption(f"{part.question_id}/{o.option_id}", o.name, part.question_id, "", -1)
        for part in parts
        for o in part.options
    ]
    with (sheet := course.path / "sheet.csv").open("w", encoding="utf-8", newline="") as stream:
        writer = csv.writer(stream)
        writer.writerow(["id", "section", "code", *(o.option_id for o in options)])
        for number in range(SUBMISSIONS.value):
            drawn = [(p, p.submissions[rng.integers(len(p.submissions))]) for p in parts]
            true = {f"{part.question_id}/{key}" for part, each in drawn for key in each.labels}
            text = "\n".join([f"# By student {number}", *(each.text for _, each in drawn)])
            marks = (int(o.option_id in true) if number < LABELLED else "" for o in options)
            writer.writerow([f"s{number}", number % 20, text, *marks])
    feedback.import_work(
        course, sheet, question=QUESTION, prompt=parts[0].prompt, language="python"
    )
    # So loose a promise lets even the cut encoder decide some, and so leaves something to audit.
    feedback.edit_rubric(course, QUESTION, options=options, base_points=20, max_wrong=0.2)
    settings = pt.KernelSettings(encoder=ENCODER.value, layers=0)
    pt.save_detector(file := course.path / "model.msgpack", pt.new_detector(settings))
    feedback.release(course, model=file, progress=True)
    feedback.draw_audit(course, QUESTION, 100, seed=0)


@contextlib.contextmanager
def serving(course: feedback.Course) -> Iterator[int]:
    """Runs the command, and yields its port."""
    command = [sys.executable, "-m", "metalearn", "feedback", "serve", str(course.path), "--port=0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            ports = (port for line in server.stdout or () for port in re.findall(r":(\d+)/", line))
            yield int(next(ports))
        finally:
            if (status := Path(f"/proc/{server.pid}/status")).exists():
                for peak in re.findall(r"VmHWM:\s*(\d+)", status.read_text()):
                    print(f"\nThe server's peak memory: {int(peak) * 1024 / 1e9:.2f} GB")
            server.terminate()


def burst(port: int, tokens: list[str], times: Times) -> None:
    """Has new students open their pages at the same moment, `REPEATS` times."""
    gate = threading.Barrier(STUDENTS.value)

    def visit(token: str) -> None:
        client = Client(port, times)
        with contextlib.closing(client.connection):
            gate.wait()
            client.send("student's page", f"/s/{token}")

    with futures.ThreadPoolExecutor(STUDENTS.value) as pool:
        count = STUDENTS.value * REPEATS
        list(pool.map(visit, itertools.islice(itertools.cycle(tokens[::-1]), count)))


def stream(port: int, tokens: list[str], times: Times, meanwhile: Callable[[], Any]) -> None:
    """Keeps the students coming, and calls `meanwhile` until the time is up."""
    numbers, over = itertools.count(), threading.Event()

    def visit() -> None:
        while not over.is_set():
            number, client = next(numbers), Client(port, times)
            path = f"/s/{tokens[number % len(tokens)]}"
            agrees = "yes" if number % 20 else "no"
            form = {"agrees:": agrees, "comment:": time.ctime(), "rating": "4"}
            with contextlib.closing(client.connection):
                release = re.findall(r'"rating(@\d+)"', client.send("student's page", path))[0]
                client.submit("send responses", path, {k + release: v for k, v in form.items()})
                client.send("student's page", f"{path}?sent=1")

    with futures.ThreadPoolExecutor(STUDENTS.value) as pool:
        jobs = [pool.submit(visit) for _ in range(STUDENTS.value)]
        end = time.monotonic() + SECONDS.value
        try:
            while time.monotonic() < end:
                meanwhile()
                time.sleep(0.5)
        finally:
            over.set()
    for job in jobs:
        job.result()


def report(title: str, times: Times) -> None:
    print(f"\n{title:<50}{'requests':>9}{'median':>8}{'95%':>6}{'99%':>6}{'max ms':>8}")
    for name, seconds in times.items():
        middle, high, higher, top = 1000 * np.quantile(seconds, [0.5, 0.95, 0.99, 1])
        print(f"  {name:<48}{len(seconds):9}{middle:8.0f}{high:6.0f}{higher:6.0f}{top:8.0f}")
    times.clear()


def measure(course: feedback.Course, port: int) -> None:
    times: Times = collections.defaultdict(list)
    feedback.export(
        course, links := course.path / "links.csv", format="links", base_url="http://localhost"
    )
    tokens = re.findall(r"/s/(\S+)", links.read_text("utf-8"))
    load, grader = functools.partial(stream, port, tokens, times), Grader(port, times)
    grader.sign_in(course.token)
    load(lambda: grader.send("", f"/api/status?q={QUESTION}"))
    report(f"{STUDENTS.value} students in a stream, while the model starts", times)
    grader.send("", f"/api/map?q={QUESTION}")
    grader.wait_for_model()
    burst(port, tokens, times)
    report(f"{STUDENTS.value} students in a burst", times)
    load(lambda: None)
    report(f"{STUDENTS.value} students in a stream", times)
    load(grader.label_next)
    report(f"{STUDENTS.value} students in a stream, and a grader", times)
    for page in PAGES * REPEATS:
        grader.label_next()
        grader.send(f"/{page.rstrip('?&')}", f"/{page or '?'}q={QUESTION}")
    report("A grader alone", times)


def main(argv: list[str]) -> None:
    if len(argv) > 1:
        raise app.UsageError(f"Unexpected arguments: {argv[1:]}")
    with (
        tempfile.TemporaryDirectory() as folder,
        feedback.Course(COURSE.value or folder, create=True) as course,
    ):
        if not (questions := feedback.question_ids(course)):
            fill(course)
        elif questions != [QUESTION] or not (course.path / "model.msgpack").exists():
            raise app.UsageError(f"{course.path} is a real course, and this would label it")
        if SECONDS.value:
            with serving(course) as port:
                measure(course, port)


if __name__ == "__main__":
    app.run(main)
