"""The thread that owns the model, so that no request waits for it."""

import logging
import threading
from collections import OrderedDict
from collections.abc import Callable, Iterator
from concurrent import futures
from typing import Any, NamedTuple

from metalearn import prototransformer as pt
from metalearn.errors import InputError
from metalearn.feedback.errors import ConflictError
from metalearn.feedback.store.gradebook import outdate_earlier_predictions, read_gradebook
from metalearn.feedback.store.rubrics import read_rubric, revision
from metalearn.feedback.store.submissions import texts_stamp
from metalearn.feedback.workflow import Course, erasing, models, predicting
from metalearn.feedback.workflow.live import overview
from metalearn.feedback.workflow.release import releasing

_TEXTS_PER_STEP = 64
_LOG = logging.getLogger(__name__)


class Status(NamedTuple):
    """What the pages say of the model. `progress` is from 0 to 1, where it is known."""

    message: str = ""
    progress: float | None = None
    failed: bool = False
    busy: bool = False


class Worker:
    """Loads the model, and then refits, releases and draws maps.

    Its tasks are generators. It takes one step at a time of the most recently wanted, so reading a
    large question does not hold up the one that is being graded.
    """

    def __init__(self, course: Course, model: models.ModelSource, *, enabled: bool = True) -> None:
        self.releases: dict[str, futures.Future] = {}  # Each question's latest.
        self.model: pt.Detector | None = None
        self._course, self._closed = course, False
        self._changed = threading.Condition()
        self._tasks: OrderedDict[tuple[str, str], Iterator[None]] = OrderedDict()
        self._fitted: dict[str, int] = {}
        self._read: dict[str, tuple] = {}
        self._maps: dict[str, tuple[tuple, futures.Future]] = {}
        self._failures: dict[str, str] = {}
        self._doing = Status("Loading the model. You can label meanwhile.")
        self._loading = True
        if enabled:
            outdate_earlier_predictions(course)
        self._thread = threading.Thread(target=self._run, args=(model, enabled), daemon=True)
        self._thread.start()

    def status(self) -> Status:
        with self._changed:
            busy = self._loading or bool(self._tasks)
            if self._failures and not self._doing.message:
                return Status(" ".join(self._failures.values()), failed=True, busy=busy)
            return self._doing._replace(busy=busy)

    def refit(self, question_id: str, *, urgent: bool = True) -> None:
        """Brings the predictions up to date soon. Calls made meanwhile cost one more fit in all."""
        if self._stale(question_id):
            self._add(("refit", question_id), self._refit(question_id), urgent)

    def release(self, question_id: str) -> futures.Future:
        """Starts `release_question`, unless it is under way."""
        with self._changed:
            if not self.is_releasing(question_id):
                self.releases[question_id] = self._submit(question_id, releasing.release_question)
            return self.releases[question_id]

    def is_releasing(self, question_id: str) -> bool:
        return question_id in self.releases and not self.releases[question_id].done()

    def withdraw(self, question_id: str) -> None:
        if self.is_releasing(question_id):
            raise ConflictError("A release is under way. Withdraw it when it has finished.")
        releasing.withdraw(self._course, question=question_id)

    def map(self, question_id: str) -> futures.Future:
        """The question's `map_points`, which are kept until its texts change."""
        has_options = bool(read_rubric(self._course, question_id).options)
        texts = *texts_stamp(self._course, question_id), has_options
        with self._changed:
            if question_id not in self._maps or self._maps[question_id][0] != texts:
                self._maps[question_id] = texts, self._submit(question_id, overview.map_points)
            return self._maps[question_id][1]

    def wait(self, timeout: float | None = None) -> bool:
        """Waits until there is nothing left to do, and says whether that came in time."""
        with self._changed:
            return self._changed.wait_for(lambda: not (self._loading or self._tasks), timeout)

    def close(self) -> None:
        """Ends the thread after its present step. A download is not waited for."""
        with self._changed:
            self._closed = True
            self._changed.notify_all()
        self._thread.join(2 if self._loading else None)

    def _add(self, key: tuple[str, str], task: Iterator[None], urgent: bool = True) -> None:
        with self._changed:
            if urgent or key not in self._tasks:
                # A finished task may not have been taken off yet. `_step` sees to what it missed.
                self._tasks.setdefault(key, task)
                self._tasks.move_to_end(key, last=not urgent)
                self._changed.notify_all()

    def _submit(self, question_id: str, job: Callable[..., Any]) -> futures.Future:
        def task() -> Iterator[None]:
            try:
                yield from self._embed(question_id)
                future.set_result(job(self._course, question_id, self.model))
            except Exception as error:
                _logged(error)
                future.set_exception(error)

        future: futures.Future = futures.Future()
        self._add((f"job {id(future)}", question_id), task())
        return future

    def _run(self, model: models.ModelSource, enabled: bool) -> None:
        try:
            if enabled:
                self.model = models.load_model(self._course, model)
        except Exception as error:
            advice = "Labelling works without it. To try again, restart the server."
            self._fail("", f"The model did not load: {_logged(error)}. {advice}")
        with self._changed:
            self._loading, self._doing = False, Status()
        while self._step():
            pass

    def _step(self) -> bool:
        with self._changed:
            self._changed.notify_all()
            self._changed.wait_for(lambda: self._tasks or self._closed)
            if self._closed:
                return False
            key, task = next(iter(self._tasks.items()))
        try:
            with erasing.reading_texts(self._course):
                next(task)
        except StopIteration:
            with self._changed:
                del self._tasks[key]
                self._doing = Status()
                if key[0] == "refit" and self._stale(key[1]):
                    self._tasks[key] = self._refit(key[1])
        return True

    def _stale(self, question_id: str) -> bool:
        if not (self.model or self._loading):
            return False
        return self._fitted.get(question_id) != revision(self._course, question_id)

    def _refit(self, question_id: str) -> Iterator[None]:
        try:
            self._fitted[question_id] = revision(self._course, question_id)
            if self.model:
                yield from self._embed(question_id)
                self._fitted[question_id] = revision(self._course, question_id)
                predicting.predict_question(self._course, question_id, self.model)
            with self._changed:
                self._failures.pop(question_id, None)
        except Exception as error:
            if revision(self._course, question_id) is not None:  # Else it was deleted meanwhile.
                self._fail(question_id, f"The model failed on {question_id}: {_logged(error)}")

    def _embed(self, question_id: str) -> Iterator[None]:
        """Fills the embedding cache in small steps, which give the pages their progress bar."""
        model, course, state = self.model, self._course, texts_stamp(self._course, question_id)
        if not model or self._read.get(question_id) == state:
            return
        message = f"Reading the answers to {question_id}. You can label meanwhile."
        question = models.model_input(course, read_gradebook(course, question_id)).question
        read = model.prepared(question).submissions if model.model.embeds(question.language) else ()
        texts = [submission.text for submission in read]
        for start in range(0, len(texts), _TEXTS_PER_STEP):
            if texts_stamp(course, question_id) != state:  # Some may have been erased.
                return
            self._doing = Status(message, start / len(texts))
            model.model.read_ahead(texts[start : start + _TEXTS_PER_STEP], course.cache_dir)
            yield
        self._doing, self._read[question_id] = Status(message), state

    def _fail(self, key: str, message: str) -> None:
        with self._changed:
            self._failures[key] = message


def explained(error: BaseException) -> str:
    """What a page may say of a failure: bad input or what the system lacks, but not a bug."""
    plain = isinstance(error, InputError | OSError | ImportError)
    return str(error).rstrip(".") if plain else "An error occurred, which the server's log shows"


def _logged(error: Exception) -> str:
    _LOG.error("%s", error, exc_info=None if isinstance(error, InputError) else error)
    return explained(error)
