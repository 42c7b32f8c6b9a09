"""The default model: a kernel head on a frozen RoBERTa's embeddings and on patterns in the text."""

import dataclasses
from collections.abc import Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.tree_util import Partial
from tqdm import tqdm

from metalearn.base import Episode, Examples, PyTree
from metalearn.data.rubric_episodes import rubric_episodes
from metalearn.data.rubrics import Option, Question, RubricTask
from metalearn.prototransformer import syntax
from metalearn.prototransformer.encoder import CacheDir, load_encoder
from metalearn.prototransformer.features import Features, Incidence, describe, incidence
from metalearn.prototransformer.highlights import line_scores
from metalearn.prototransformer.kernel_head import (
    Context,
    Prior,
    initial_params,
    kernel_head,
    task_prior,
)
from metalearn.prototransformer.tasks import checked

_LEARNER = kernel_head()
_MAX_SUPPORT = 4096
_KEPT_SUBMISSIONS = 20_000


@dataclasses.dataclass(frozen=True)
class KernelSettings:
    """What defines a `KernelModel`.

    Attributes:
        encoder: A folder or a hub name, as `load_encoder` takes it.
        layers: How many of its layers to run. None is all.
        pretrained: False gives it random weights.
        side: "fast" lets the option's name and the prompt shift the head's prior. Or "none".
        dtype: "bfloat16" or "float32", for the encoder's matrix products.
    """

    encoder: str = "distilbert/distilroberta-base"
    layers: int | None = 2
    pretrained: bool = True
    side: str = "fast"
    dtype: str = "bfloat16"

    def __post_init__(self) -> None:
        if self.side not in ("fast", "none"):
            raise ValueError(
                f'The kernel model\'s side must be "fast" or "none", not {self.side!r}: '
                "only the published model takes side tokens"
            )


class _Described(NamedTuple):
    """A question's submissions. `centre` [width] is their mean embedding."""

    found: Incidence
    features: Features
    traits: np.ndarray
    centre: np.ndarray


class KernelModel:
    """Reads each submission once, and then fits any option in milliseconds.

    A submission's features depend on the question's other submissions, though not on their labels,
    so pass the whole question. The features of the latest 20,000 submissions are kept.

    Args:
        settings: What to build.
        cache_dir: For `Encoder.embed`.
        progress: Whether embedding shows a progress bar.

    Attributes:
        learner: For `metalearn.train`, with `episodes`.
    """

    def __init__(
        self, settings: KernelSettings, *, cache_dir: CacheDir = None, progress: bool = False
    ) -> None:
        s, self.settings, self.learner = settings, settings, _LEARNER
        self.encoder = load_encoder(
            s.encoder, layers=s.layers, dtype=s.dtype, pretrained=s.pretrained
        )
        self._cache_dir, self._progress = cache_dir, progress
        self._known: dict[tuple[str, ...], _Described] = {}

    def initial_params(self) -> PyTree:
        """The params for use without meta-training, and to start it from."""
        return initial_params(2 * self.encoder.config.width)

    def episodes(
        self, questions: Sequence[Question], *, shots: int | tuple[int, int] = 10, queries: int = 10
    ) -> Partial:
        """The sampler for `metalearn.train`. Arguments are as in `data.rubric_episodes`."""
        questions = [question for question in questions if question.submissions]
        # Questions that cannot make an episode are refused before any is embedded.
        rubric_episodes(questions, lambda rows, option: rows, shots=shots, queries=queries)
        features, contexts = [], []
        total = sum(len(question.submissions) for question in questions)
        with tqdm(desc="Reading", total=total, unit="text", disable=not self._progress) as bar:
            for question in questions:
                features.append(self._describe(question, quiet=True).features)
                contexts.append(self._context(question, question.options))
                bar.update(len(question.submissions))
        table = jax.device_put(jax.tree.map(lambda *parts: np.concatenate(parts), *features))
        prose, traits, texts = zip(*contexts, strict=True)
        owners = np.repeat(np.arange(len(questions)), [len(text) for text in texts])
        context = Context(np.stack(prose), np.stack(traits), np.concatenate(texts))
        sampler = rubric_episodes(questions, Partial(_read, table), shots=shots, queries=queries)
        return Partial(_episode, sampler, *jax.device_put((context, owners)))

    def score(
        self, params: PyTree, question: Question, tasks: Sequence[RubricTask]
    ) -> list[np.ndarray]:
        """For each task, the probability [queries] that its option is true. No label is read.

        Raises:
            ValueError: If a task does not fit the question, or has over 4,096 examples.
        """
        tasks = [checked(question, task) for task in tasks]
        if (
            size := max((len(t.positive) + len(t.negative) for t in tasks), default=0)
        ) > _MAX_SUPPORT:
            raise ValueError(
                f"A task has {size:,} support examples, and the limit is {_MAX_SUPPORT:,}"
            )
        features = self._describe(question).features
        context = self._context(question, [task.option for task in tasks])
        results = []
        for task, text in zip(tasks, context.text, strict=True):
            rows = np.concatenate([task.negative, task.positive])
            x = _padded_rows(features, rows)
            slots = np.arange(len(x.views))
            y = jnp.asarray(np.int32(slots >= len(task.negative)))
            support = Examples(x, y, jnp.asarray(slots < len(rows)))
            solution = _adapt(params, support, context._replace(text=text))
            parts = np.split(task.query, range(1024, len(task.query), 1024))
            scores = (_predict(params, solution, _padded_rows(features, p)) for p in parts)
            results.append(np.concatenate([*map(np.asarray, scores)])[: len(task.query)])
        return results

    def highlight(self, params: PyTree, question: Question, task: RubricTask) -> list[np.ndarray]:
        """For each query, a score [lines] for each of `text.split("\\n")`."""
        task = checked(question, task)
        everyone = task._replace(query=np.arange(len(question.submissions)))
        (beliefs,) = self.score(params, question, [everyone])
        beliefs[task.positive], beliefs[task.negative] = 1, 0
        return line_scores(question, self._describe(question).found, beliefs, task.query)

    def points(self, question: Question) -> np.ndarray:
        """[submissions, features]: where each lies among the question's, for a map."""
        views = self._describe(question).features.views
        # A view in which few submissions vary puts those few far out, and would claim an axis.
        lengths = np.linalg.norm(views, axis=2, keepdims=True)
        return (views / np.maximum(lengths, 1)).reshape(len(views), -1)

    def shared_prior(self, params: PyTree, question: Question) -> tuple[Features, Prior]:
        """The submissions' features, and in NumPy one prior for all the question's options.

        It is the prior of their mean name, so that one solve can serve them all.
        """
        named = question.options if np.asarray(params["side"]).any() else ()
        context = self._context(question, named)
        text = context.text.sum(0) / max(len(named), 1)
        prior = task_prior(params, context._replace(text=text))
        return self._describe(question).features, jax.tree.map(np.asarray, prior)

    def _embed(self, texts: Sequence[str], progress: bool = False) -> np.ndarray:
        return self.encoder.embed(texts, cache_dir=self._cache_dir, progress=progress)

    def _describe(self, question: Question, quiet: bool = False) -> _Described:
        texts = [submission.text for submission in question.submissions]
        if not texts:
            raise ValueError(f"The question {question.question_id!r} has no submissions")
        key = question.language, *texts
        if (described := self._known.pop(key, None)) is None:
            embeddings = self._embed(texts, self._progress and not quiet)
            found = incidence(texts, question.language)
            described = _Described(found, *describe(found, embeddings), embeddings[:, -1].mean(0))
        while self._known and len(key) + sum(map(len, self._known)) > _KEPT_SUBMISSIONS:
            del self._known[next(iter(self._known))]
        self._known[key] = described
        return described

    def _context(self, question: Question, options: Sequence[Option]) -> Context:
        """With `text` [options, 2 * width]: unit vectors, from the submissions' mean embedding."""
        described = self._describe(question)
        text = np.zeros((len(options), 2, self.encoder.config.width), np.float32)
        if self.settings.side == "fast" and options and not question.synthetic:
            texts = [part for option in options for part in (option.name, question.prompt)]
            text = (self._embed(texts)[:, -1] - described.centre).reshape(text.shape)
            text /= np.linalg.norm(text, axis=2, keepdims=True) + 1e-6
        prose = np.array(question.language not in syntax.LANGUAGES, np.int32)
        return Context(prose, described.traits, text.reshape(len(options), 2 * text.shape[2]))


def _padded_rows(features: Features, rows: np.ndarray) -> Features:
    """`rows`, padded to a power of two so that the head is seldom compiled."""
    size = max(32, 1 << (len(rows) - 1).bit_length())
    return _read(features, np.pad(rows, (0, size - len(rows))))


def _read(table: Features, rows: np.ndarray | Array, option: Array | None = None) -> Features:
    return Features(*(leaf[rows] for leaf in table))


def _episode(sampler: Partial, context: Context, owners: Array, key: Array) -> Episode:
    support, query, option = sampler(key)
    owner = owners[option]
    side = Context(context.prose[owner], context.traits[owner], context.text[option])
    return Episode(support, query, side)


@jax.jit
def _adapt(params: PyTree, support: Examples, context: Context) -> PyTree:
    return _LEARNER.adapt(params, jax.random.key(0), support, context)[0]


@jax.jit
def _predict(params: PyTree, solution: PyTree, x: Features) -> Array:
    return jnp.asarray(jax.nn.softmax(_LEARNER.predict(params, solution, x))[:, 1])
