"""The default model: a kernel head on a frozen RoBERTa's embeddings and on patterns in the text."""

import functools
from collections.abc import Callable, Sequence
from typing import Annotated, Literal, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.tree_util import Partial
from pydantic import Field, NonNegativeInt
from tqdm import tqdm

from metalearn._io.cache import kept_arrays
from metalearn._io.checksums import checksum
from metalearn.base import Episode, Examples, PyTree
from metalearn.data.rubrics import Option, Question, RubricTask
from metalearn.data.rubrics.episodes import rubric_episodes
from metalearn.errors import InputError
from metalearn.prototransformer.code import syntax
from metalearn.prototransformer.declaring import Dtype, Name, declared
from metalearn.prototransformer.interface import (
    Evidence,
    TrainableModel,
    checked,
    checked_tasks,
    padded,
)
from metalearn.prototransformer.kernel import head
from metalearn.prototransformer.kernel.evidence import evidence_views, with_evidence
from metalearn.prototransformer.kernel.features import Features, Incidence, describe, incidence
from metalearn.prototransformer.kernel.head import Context
from metalearn.prototransformer.kernel.highlights import line_scores
from metalearn.prototransformer.kernel.joint import MAX_TABLED, JointKernel
from metalearn.prototransformer.kernel.prior import SHIPPED_KERNELS, with_shipped_prior
from metalearn.text.encoder import CacheDir, Encoder, load_encoder, locate

_LEARNER = head.kernel_head()
_KEPT_SUBMISSIONS = 20_000
_QUERIES_AT_ONCE = 1024
_TRAINED_OPTIONS = 32


@declared
class KernelSettings:
    """What defines a `KernelModel`."""

    encoder: Name = "distilbert/distilroberta-base"
    """A RoBERTa's folder or hub name."""
    layers: NonNegativeInt | None = 2
    """How many of its layers to run. None is all."""
    pretrained: bool = True
    """False gives it random weights."""
    side: Literal["fast", "none"] = "fast"
    """With "fast", the option's name and the prompt shift the head's prior."""
    dtype: Dtype = "bfloat16"
    """For the encoder's matrix products."""
    pattern_kernels: Annotated[int, Field(ge=0, le=16)] = SHIPPED_KERNELS
    """How many of the kernel model's kernels weigh patterns as meta-training teaches them to."""
    shipped_prior: bool = True
    """Whether the kernel model starts from the package's meta-trained prior, or else untrained."""
    embed_programs: bool = True
    """False describes programs by their patterns alone, and loads the encoder only for prose."""

    def __post_init__(self) -> None:
        if self.shipped_prior and self.pattern_kernels != SHIPPED_KERNELS:
            raise ValueError(
                f"the shipped prior has {SHIPPED_KERNELS} pattern_kernels. "
                f"For {self.pattern_kernels}, switch shipped_prior off"
            )


class _Described(NamedTuple):
    """A question's submissions. `centre` [width] is their mean embedding."""

    found: Callable[[], Incidence]
    features: Features
    traits: np.ndarray
    centre: np.ndarray


class KernelModel(TrainableModel):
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

    quick_to_train = True

    def __init__(
        self, settings: KernelSettings, *, cache_dir: CacheDir = None, progress: bool = False
    ) -> None:
        s, self.settings, self.learner = (
            settings,
            settings,
            head.kernel_head(settings.pattern_kernels),
        )
        if s.embed_programs:  # Then it is sure to be needed, and its faults are best found now.
            self._width = self.encoder.config.width
        else:
            _, config = locate(s.encoder, layers=s.layers, dtype=s.dtype, pretrained=False)
            self._width = config.width
        self._cache_dir, self._progress = cache_dir, progress
        self._known: dict[tuple[str, ...], _Described] = {}
        self._tabled: tuple[str, np.ndarray | None] = "", None

    @functools.cached_property
    def encoder(self) -> Encoder:
        """The frozen RoBERTa."""
        s = self.settings
        return load_encoder(s.encoder, layers=s.layers, dtype=s.dtype, pretrained=s.pretrained)

    def embeds(self, language: str) -> bool:
        return self.settings.embed_programs or language not in syntax.LANGUAGES

    def initial_params(self) -> PyTree:
        """The shipped prior, unless the settings decline it. Meta-training starts from these."""
        params = head.initial_params(2 * self._width, self.settings.pattern_kernels)
        return with_shipped_prior(params) if self.settings.shipped_prior else params

    def episodes(
        self,
        questions: Sequence[Question],
        *,
        shots: int | tuple[int, int] = 10,
        queries: int = 10,
        count: int = 0,
        joint: bool = False,
    ) -> Partial:
        """The sampler for `metalearn.train`, as in `data.rubric_episodes`. `count` is not used.

        With `joint`, an episode has the labels of all its question's options, as `joint_model` has.
        """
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
        prose, traits, texts, _ = zip(*contexts, strict=True)
        owners = np.repeat(np.arange(len(questions)), [len(text) for text in texts])
        context = Context(np.stack(prose), np.stack(traits), np.concatenate(texts))
        read = Partial(_read, table)
        if joint:
            read = Partial(_read_labelled, table, jax.device_put(_label_table(questions)))
            means = [text.sum(0) / max(len(text), 1) for text in texts]
            context = context._replace(text=np.stack(means)[owners])
        sampler = rubric_episodes(questions, read, shots=shots, queries=queries)
        return Partial(_episode, sampler, *jax.device_put((context, owners)))

    def score(
        self, params: PyTree, question: Question, tasks: Sequence[RubricTask]
    ) -> list[np.ndarray]:
        """For each task, the probability [queries] that its option is true. No label is read.

        Raises:
            InputError: If a task does not fit the question, or has over 4,096 examples.
        """
        tasks = checked_tasks(question, tasks)
        features = self._describe(question).features
        context = self._context(question, [task.option for task in tasks])
        results = []
        for task, text in zip(tasks, context.text, strict=True):
            rows = np.concatenate([task.negative, task.positive])
            x = _read(features, padded(rows, 32))
            slots = np.arange(len(x.views))
            y = jnp.asarray(np.int32(slots >= len(task.negative)))
            support = Examples(x, y, jnp.asarray(slots < len(rows)))
            solution = _adapt(params, support, context._replace(text=text))
            parts = np.split(task.query, range(_QUERIES_AT_ONCE, len(task.query), _QUERIES_AT_ONCE))
            scores = (_predict(params, solution, _read(features, padded(p, 32))) for p in parts)
            results.append(np.concatenate([*map(np.asarray, scores)])[: len(task.query)])
        return results

    def highlight(self, params: PyTree, question: Question, task: RubricTask) -> list[np.ndarray]:
        """For each query, a score [lines] for each of `text.split("\\n")`."""
        task = checked(question, task)
        everyone = task._replace(query=np.arange(len(question.submissions)))
        (beliefs,) = self.score(params, question, [everyone])
        beliefs[task.positive], beliefs[task.negative] = 1, 0
        return line_scores(question, self._describe(question).found(), beliefs, task.query)

    def map_points(self, params: PyTree, question: Question) -> np.ndarray:
        """[submissions, features]: where each lies among the question's, for a map."""
        views = self._describe(question).features.views
        # A view in which few submissions vary puts those few far out, and would claim an axis.
        lengths = np.linalg.norm(views, axis=2, keepdims=True)
        return (views / np.maximum(lengths, 1)).reshape(len(views), -1)

    def read_ahead(self, texts: Sequence[str], cache_dir: CacheDir) -> None:
        self.encoder.embed(texts, cache_dir=cache_dir)

    def joint_model(
        self, params: PyTree, question: Question, evidence: Evidence | None = None
    ) -> JointKernel:
        """`learner` on all the question's options, with the prior of their mean name.

        The features are kept in the cache folder too, so another process need not find them again.
        """
        features = self._describe(question, keep=True).features
        named = question.options if np.asarray(params["side"]).any() else ()
        context = self._context(question, named)
        real = max(int(context.traits.any(1).sum()), 1)
        features = features._replace(patterns=features.patterns[:, :real])
        text = context.text.sum(0) / max(len(named), 1)
        context = context._replace(traits=context.traits[:real], text=text)
        if evidence is not None:
            texts = [submission.text for submission in question.submissions]
            (views,) = kept_arrays(
                self._cache_dir,
                ("evidence", question.question_id),
                (texts, evidence),
                lambda: [evidence_views(texts, evidence)],
            )
            features, context = with_evidence(features, context, views, evidence.failed)
        params = jax.tree.map(np.asarray, params)
        prior = head.task_prior(params, context)
        varies, table = np.asarray(head.varying(prior, features)), self._table(prior, features)
        return JointKernel(self.learner, params, features, context, varies, table)

    def _table(self, prior: head.Prior, features: Features) -> np.ndarray | None:
        """The latest is kept, since each new label brings another fit of the same question."""
        if len(features.views) > MAX_TABLED:
            return None
        key, (kept, table) = checksum([prior.bandwidths, prior.relevance, features]), self._tabled
        if key != kept:
            self._tabled = key, (table := head.kernel_table(prior, features))
        return table

    def _embed(self, texts: Sequence[str], progress: bool = False) -> np.ndarray:
        return self.encoder.embed(texts, cache_dir=self._cache_dir, progress=progress)

    def _describe(self, question: Question, quiet: bool = False, keep: bool = False) -> _Described:
        texts = [submission.text for submission in question.submissions]
        if not texts:
            raise InputError(f"The question {question.question_id!r} has no submissions")
        key = question.language, *texts
        if (described := self._known.pop(key, None)) is None:
            found = functools.cache(lambda: incidence(texts, question.language))
            embeds = self.embeds(question.language)

            def compute() -> list[np.ndarray]:
                embeddings = np.zeros((len(texts), 1, 1), np.float32)
                if embeds:
                    embeddings = self._embed(texts, self._progress and not quiet)
                features, traits = describe(found(), embeddings)
                return [*features, traits, embeddings[:, -1].mean(0)]

            folder, name = self._cache_dir if keep else None, ("features", question.question_id)
            source = (self.encoder.identity if embeds else None, key) if folder else ()
            views, patterns, *rest = kept_arrays(folder, name, source, compute)
            described = _Described(found, Features(views, patterns), *rest)
        while self._known and len(key) + sum(map(len, self._known)) > _KEPT_SUBMISSIONS:
            del self._known[next(iter(self._known))]
        self._known[key] = described
        return described

    def _context(self, question: Question, options: Sequence[Option]) -> Context:
        """With `text` [options, 2 * width]: unit vectors, from the submissions' mean embedding."""
        described = self._describe(question)
        text = np.zeros((len(options), 2, self._width), np.float32)
        named = self.settings.side == "fast" and options and not question.synthetic
        if named and self.embeds(question.language):
            texts = [part for option in options for part in (option.name, question.prompt)]
            text = (self._embed(texts)[:, -1] - described.centre).reshape(text.shape)
            text /= np.linalg.norm(text, axis=2, keepdims=True) + 1e-6
        prose = np.array(question.language not in syntax.LANGUAGES, np.int32)
        return Context(prose, described.traits, text.reshape(len(options), 2 * text.shape[2]))


def _read(table: Features, rows: np.ndarray | Array, option: Array | None = None) -> Features:
    return Features(*(leaf[rows] for leaf in table))


def _read_labelled(
    table: Features, labels: Array, rows: Array, option: Array
) -> tuple[Features, Array]:
    return _read(table, rows), labels[rows]


def _label_table(questions: Sequence[Question]) -> np.ndarray:
    """[submissions, options] of each question's most evenly dividing options, padded with -1."""
    width, tables = min(max(len(each.options) for each in questions), _TRAINED_OPTIONS), []
    for each in questions:
        y = np.array([[o.option_id in s.labels for o in each.options] for s in each.submissions])
        y = y[:, np.argsort(-y.var(0), kind="stable")[:width]].astype(np.int32)
        tables.append(np.pad(y, ((0, 0), (0, width - y.shape[1])), constant_values=-1))
    return np.concatenate(tables)


def _episode(sampler: Partial, context: Context, owners: Array, key: Array) -> Episode:
    support, query, option = sampler(key)
    if not isinstance(support.x, Features):  # The rows came with all their labels.
        support, query = (Examples(part.x[0], part.x[1], part.mask) for part in (support, query))
    owner = owners[option]
    side = Context(context.prose[owner], context.traits[owner], context.text[option])
    return Episode(support, query, side)


@jax.jit
def _adapt(params: PyTree, support: Examples, context: Context) -> PyTree:
    return _LEARNER.adapt(params, jax.random.key(0), support, context)[0]


@jax.jit
def _predict(params: PyTree, solution: PyTree, x: Features) -> Array:
    return jnp.asarray(jax.nn.softmax(_LEARNER.predict(params, solution, x))[:, 1])
