"""All that the frozen encoder computes, from the host: texts' states, and the side vectors."""

import functools
from collections.abc import Hashable, Iterator, Sequence
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np

from metalearn._io.cache import kept_arrays
from metalearn.data.rubrics import Option, Question
from metalearn.errors import InputError
from metalearn.nets.packing import batched_blocks, map_rows
from metalearn.prototransformer.code.syntax import LANGUAGES
from metalearn.prototransformer.interface import padded, rounded
from metalearn.prototransformer.transformer.network import BLOCK, SPAN, Network, Pile
from metalearn.text.encoder import CacheDir, Encoder, load_encoder

WINDOWS_AT_ONCE = 64
"""The rows of an ordinary pile for the encoder's own layers."""

_STEPS_PER_DEVIATION = 16  # Spans are kept as bytes, which reach eight standard deviations.
_TOKENS_AT_ONCE = 4096
_LANDMARKS = 2048
_KEPT_BYTES = 2**30  # Of the states that were read before, since validation reads them again.
_NEUTRAL = (
    "Write a function that returns the answer.",
    "The result is wrong in some cases.",
    "Explain why this happens.",
    "A step is missing.",
)


class Spans(NamedTuple):
    """A question's texts for narrow layers, one after another. Each starts a span.

    Attributes:
        states: [spans, SPAN, width] int8: the last layer's, standardised, with zeros for padding.
        lengths: [spans] each span's real tokens.
        counts: [texts] each text's spans.
        mean: [width] of the states, over all the tokens.
        deviation: [width] likewise.
    """

    states: np.ndarray
    lengths: np.ndarray
    counts: np.ndarray
    mean: np.ndarray
    deviation: np.ndarray


class Reader:
    """Turns texts into the input of `network`. `cache_dir` keeps spans and sentences."""

    def __init__(self, network: Network, cache_dir: CacheDir) -> None:
        self.network, self.encoder, self.settings = network, network.encoder, network.settings
        self.dtype, self._cache_dir = jnp.dtype(self.settings.dtype), cache_dir
        self._kept: dict[Hashable, Any] = {}
        self._kept_bytes = 0

    def rows(self, text: str) -> list[np.ndarray]:
        """The tokens of each of the rows that `text` has in a `Pile`."""
        windows = self.encoder.tokenizer.windows(text, 2 * (self.settings.side == "tokens"))
        if not self.settings.narrow:
            return windows
        return np.split(np.concatenate(windows), range(SPAN, sum(map(len, windows)), SPAN))

    def frozen(
        self, windows: Sequence[np.ndarray], prefix: np.ndarray | None = None
    ) -> Iterator[tuple[int, np.ndarray]]:
        """Each window's index with its states [length, width] below the tuned layers."""
        depth, blocks = self.network.frozen, batched_blocks(windows, self.encoder.config.window)
        return map_rows(lambda b: self.encoder.states(b, depth, prefix)[-1], blocks)

    def windows_pile(self, texts: Sequence[str], sides: np.ndarray) -> Pile:
        """`texts` for the encoder's own layers. With side="tokens", `sides` has one option's."""
        rows = [self.rows(text) for text in texts]
        windows, size = [row for own in rows for row in own], self.encoder.config.window
        shape = rounded(len(windows), WINDOWS_AT_ONCE), size, self.encoder.config.width
        states, new = np.zeros(shape, self.dtype), []
        prefix = sides[0] if self.settings.side == "tokens" else None
        for row, window in enumerate(windows):
            if (known := self._kept.get(window.tobytes())) is None:
                new.append(row)
            else:
                states[row, : len(window)] = known[0]
        for index, own in self.frozen([windows[row] for row in new], prefix):
            states[new[index], : len(own)] = own
            if prefix is None:
                self._keep(windows[new[index]].tobytes(), [own.astype(self.dtype)])
        return _pile(states, [*map(len, windows)], [*map(len, rows)], WINDOWS_AT_ONCE, sides)

    def spans_pile(self, question: Question, sides: np.ndarray) -> Pile:
        """All the submissions, for narrow layers."""
        spans = self.spans(question)
        states = padded(spans.states, 8 * BLOCK)
        pile = _pile(states, spans.lengths, spans.counts, 128, sides)
        landmarks = np.random.default_rng(0).choice(np.flatnonzero(pile.weights), _LANDMARKS)
        prose = np.int32(question.language not in LANGUAGES)
        return pile._replace(landmarks=landmarks, prose=prose, scale=self.scale(spans))

    def spans(self, question: Question) -> Spans:
        """Runs the encoder once over each of the question's texts, unless that was done before."""
        if not (texts := tuple(submission.text for submission in question.submissions)):
            raise InputError(f"The question {question.question_id!r} has no submissions")
        if texts not in self._kept:
            source = (self.encoder.identity, texts) if self._cache_dir else ()
            name, read = ("spans", question.question_id), functools.partial(self._read, texts)
            self._keep(texts, kept_arrays(self._cache_dir, name, source, read))
        return Spans(*self._kept[texts])

    def scale(self, spans: Spans) -> np.ndarray:
        """[width]: multiplies `spans.states`. Unless `whiten`, it restores each unit's scale."""
        own = np.ones_like(spans.deviation) if self.settings.whiten else spans.deviation
        return np.asarray(own / np.sqrt(np.square(own).mean()) / _STEPS_PER_DEVIATION)

    def sides(self, question: Question, options: Sequence[Option]) -> np.ndarray:
        """[options, 2, width]: vectors for each name and the prompt, or zeros if none is given.

        A backbone's mean states all point nearly the same way, so each loses an origin: that of a
        few neutral sentences or, for narrow layers, of the submissions. Each then has the length
        of what it stands beside: a word's embedding, a standardised state, or else 1.
        """
        s, width = self.settings, self.encoder.config.width
        if s.side == "none" or question.synthetic or not options:
            return np.zeros((len(options), 2, width), np.float32)
        texts = [part for option in options for part in (option.name, question.prompt)]
        encoder, origin, length = self._sentences
        means = encoder.embed(texts, cache_dir=self._cache_dir)[:, -1]
        if s.narrow:
            spans = self.spans(question)
            means = (means - spans.mean) / spans.deviation * self.scale(spans)
        else:
            means = means - origin
        if means.shape[1] != width:
            shape = means.shape[1], width
            means = means @ np.random.default_rng(0).standard_normal(shape, np.float32)
        means *= length / np.linalg.norm(means, axis=1, keepdims=True).clip(1e-12)
        return means.reshape(len(options), 2, width)

    @functools.cached_property
    def _sentences(self) -> tuple[Encoder, np.ndarray, float]:
        """The sentence encoder, its neutral origin, and the length of a side vector."""
        s, encoder = self.settings, self.encoder
        length = encoder.config.width**0.5 if s.narrow else 1.0
        if s.side == "tokens":
            length = float(np.linalg.norm(encoder.params["embeddings"]["words"], axis=1).mean())
        if s.sentence_encoder is not None:
            encoder = load_encoder(s.sentence_encoder, dtype=s.dtype)
        return encoder, encoder.embed(_NEUTRAL, cache_dir=self._cache_dir)[:, -1].mean(0), length

    def _keep(self, key: Hashable, arrays: Sequence[np.ndarray]) -> None:
        while self._kept_bytes > _KEPT_BYTES:
            self._kept_bytes -= self._kept.pop(next(iter(self._kept)))[0].nbytes
        if self._kept.setdefault(key, arrays) is arrays:
            self._kept_bytes += arrays[0].nbytes

    def _read(self, texts: Sequence[str]) -> Spans:
        windows, width = [*map(self.encoder.tokenizer.windows, texts)], self.encoder.config.width
        sizes = np.array([sum(map(len, own)) for own in windows])
        counts = -(-sizes // SPAN)
        starts = [
            first * SPAN + offset
            for first, own in zip(counts.cumsum() - counts, windows, strict=True)
            for offset in np.cumsum([0, *map(len, own[:-1])])
        ]
        raw = np.zeros((counts.sum() * SPAN, width), np.float16)
        real, (total, squares) = np.zeros(len(raw), bool), np.zeros((2, width))
        for row, last in self.frozen([window for own in windows for window in own]):
            place = slice(starts[row], starts[row] + len(last))
            raw[place], real[place] = last, True
            total, squares = total + last.sum(0), squares + np.square(last).sum(0)
        if not np.isfinite(squares).all():  # As bytes, such states would look like any others.
            raise FloatingPointError(f"The states of {self.settings.encoder} are not finite")
        mean = (total / sizes.sum()).astype(np.float32)
        deviation = np.sqrt((squares / sizes.sum() - mean**2).clip(0), dtype=np.float32) + 1e-3

        states = np.zeros(raw.shape, np.int8)
        for start in range(0, len(raw), _TOKENS_AT_ONCE):
            part = slice(start, start + _TOKENS_AT_ONCE)
            steps = (raw[part] - mean) * (_STEPS_PER_DEVIATION / deviation) * real[part, None]
            states[part] = steps.round().clip(-127, 127)
        lengths = real.reshape(-1, SPAN).sum(1, dtype=np.int32)
        return Spans(states.reshape(len(lengths), SPAN, -1), lengths, counts, mean, deviation)


def _pile(states: np.ndarray, lengths: Any, counts: Any, fewest: int, sides: np.ndarray) -> Pile:
    """For rows of `lengths`, of which the texts have `counts`, with room for `fewest` texts."""
    rows, size, _ = states.shape
    weights = np.float32(np.arange(size) < padded(lengths, rows)[:, None])
    owners = padded(np.repeat(np.arange(len(counts)), counts), rows)
    return Pile(states, weights, owners, padded(np.ones(len(counts), bool), fewest), sides)
