"""RoBERTa (Liu et al. 2019) for one block of tokens, which several texts may share.

BERT (Devlin et al. 2019) is the same network, but for the position at which a text starts. MPNet
(Song et al. 2020) adds to each head's attention a bias for the distance between the two tokens.

A token attends to the tokens of its own segment alone, so a text's states do not depend on its
neighbours. The `dtype` "bfloat16" narrows the operands of matrix products. All else is float32, or
float64 with such params. Dropout is on exactly when there is a "dropout" key.
"""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import linen as nn
from jax import Array, lax

from metalearn.base import PyTree
from metalearn.nets.packing import map_spans

_INITIAL = nn.initializers.normal(0.02)
_CACHED_TOKENS = 256
"""Up to this many, the attention weights of all the heads fit in a CPU's cache."""
_BUCKET_STARTS = (1, 2, 3, 4, 5, 6, 7, 8, 12, 16, 23, 32, 46, 64, 91)
"""MPNet groups distances: exactly below 8, then by factors of √2. Each direction has its own."""
DISTANCE_BUCKETS = 2 * (len(_BUCKET_STARTS) + 1)


@dataclasses.dataclass(frozen=True)
class RobertaConfig:
    """The sizes of a RoBERTa. The defaults are those of `roberta-base`.

    Attributes:
        positions: The rows of the position table, of which a text's start at `first_position`.
        bert: Whether the checkpoint is a BERT.
        mpnet: Whether it is an MPNet. Each layer then has a copy of its biases for distances.
    """

    vocabulary: int = 50265
    width: int = 768
    layers: int = 12
    heads: int = 12
    hidden: int = 3072
    positions: int = 514
    token_types: int = 1
    pad_id: int = 1
    epsilon: float = 1e-5
    dropout: float = 0.1
    dtype: str = "float32"
    # Not in the repr, which names the caches of embeddings.
    bert: bool = dataclasses.field(default=False, repr=False)
    mpnet: bool = dataclasses.field(default=False, repr=False)

    @property
    def first_position(self) -> int:
        """The row of the position table for a text's first token."""
        return 0 if self.bert else self.pad_id + 1

    @property
    def window(self) -> int:
        """The most tokens in one segment."""
        return self.positions - self.first_position


class Embeddings(nn.Module):
    """The states that enter the first layer."""

    config: RobertaConfig

    def setup(self) -> None:
        c = self.config
        self.words = self.param("words", _INITIAL, (c.vocabulary, c.width))
        self.positions = self.param("positions", _INITIAL, (c.positions, c.width))
        self.types = self.param("types", _INITIAL, (c.token_types, c.width))
        self.norm = _norm(c)

    def __call__(self, tokens: Array, positions: Array, prefix: Array | None = None) -> Array:
        """[T, width] for `tokens` [T] at `positions` [T], which count from 0 in each segment.

        The vectors `prefix` [k, width] replace the first k tokens of every segment. They have no
        position, so the text after them keeps the positions that it was trained with.
        """
        c, words = self.config, jnp.asarray(self.words)[tokens]
        if prefix is not None:
            leading = prefix[jnp.minimum(positions, len(prefix) - 1)]
            words = jnp.where((positions < len(prefix))[:, None], leading, words)
            positions = jnp.maximum(positions - len(prefix), -1)
        rows = jnp.maximum(positions + c.first_position, 0)  # BERT has no row for padding.
        states = words + jnp.asarray(self.positions)[rows] + self.types[:1]
        return _drop(self.norm(states), c.dropout, _dropout_seed(self))


class Layer(nn.Module):
    """One transformer layer. Queries, keys and values come from a single product."""

    config: RobertaConfig

    def setup(self) -> None:
        c = self.config
        self.qkv = _Dense(3 * c.width, c.dtype)
        self.mix = _Dense(c.width, c.dtype)
        self.mix_norm = _norm(c)
        self.expand = _Dense(c.hidden, c.dtype)
        self.contract = _Dense(c.width, c.dtype)
        self.contract_norm = _norm(c)
        shape = DISTANCE_BUCKETS, c.heads
        self.distances = self.param("distances", _INITIAL, shape) if c.mpnet else None

    def __call__(self, states: Array, segments: Array) -> Array:
        """[T, width] for `states` [T, width] and the integer `segments` [T].

        Several blocks may be joined, with `segments` [blocks, T / blocks].
        """
        states, seed = _widened(states), _dropout_seed(self)
        attended = _attend(self.config, self.distances, self.qkv(states), segments, seed)
        return self._update(states, attended, seed)

    def frozen(self, states: Array, segments: Array) -> Array:
        """The same with no dropout and no gradient, for segments that are each in one piece.

        In a long block, a CPU then computes attention text by text. Elsewhere several blocks of a
        window's length may be joined.
        """
        states, attend = _widened(states), functools.partial(_attend, self.config, self.distances)
        if _overflows_cache(len(states)):
            attend = functools.partial(map_spans, attend)
        elif len(states) > self.config.window:
            segments = segments.reshape(-1, self.config.window)
        return self._update(states, attend(self.qkv(states), segments), None)

    def attention(self, states: Array, segments: Array) -> Array:
        """[T, T]: how much each token attends to each other, in the mean over heads."""
        c, bias = self.config, _bias(self.distances, segments)
        weights = jax.vmap(lambda h, i: _unnormalised_attention(h[0], h[1], bias(i), c.dtype))(
            _heads(c, self.qkv(states)), jnp.arange(c.heads)
        )
        return (weights / weights.sum(2, keepdims=True)).mean(0)

    def _update(self, states: Array, attended: Array, seed: Array | None) -> Array:
        rate = self.config.dropout
        states = self.mix_norm(states + _drop(self.mix(attended), rate, seed, 0))
        update = self.contract(_gelu(self.expand(states)))
        return self.contract_norm(states + _drop(update, rate, seed, 1))


class MaskedHead(nn.Module):
    """Predicts hidden tokens. Its output weights are the word embeddings."""

    config: RobertaConfig

    @nn.compact
    def __call__(self, states: Array, words: Array) -> Array:
        """Logits [n, vocabulary] for `states` [n, width] and `words` [vocabulary, width]."""
        c = self.config
        states = _norm(c, "norm")(_gelu(_Dense(c.width, c.dtype, name="dense")(states)))
        bias = self.param("bias", nn.initializers.zeros, (c.vocabulary,))
        return _product(states, words.T, c.dtype) + bias[None]


class Roberta(nn.Module):
    """The whole network. Its params are "embeddings", "layer_0" and so on, and "head"."""

    config: RobertaConfig

    def setup(self) -> None:
        self.embeddings = Embeddings(self.config)
        self.layer = [Layer(self.config) for _ in range(self.config.layers)]
        self.head = MaskedHead(self.config)

    def __call__(self, tokens: Array, segments: Array, positions: Array) -> Array:
        """[layers + 1, T, width]: the embeddings and each layer's output, for inputs [T]."""
        states = [self.embeddings(tokens, positions)]
        for layer in self.layer:
            states.append(layer(states[-1], segments))
        return jnp.stack(states)

    def logits(self, tokens: Array, segments: Array, positions: Array, at: Array) -> Array:
        """[n, vocabulary]: the predictions for the tokens at the indices `at` [n]."""
        return self.head(self(tokens, segments, positions)[-1, at], self.embeddings.words)


def cast_kernels(params: PyTree, dtype: str) -> PyTree:
    """`params` with its matrices in `dtype`, so that a loop over blocks does not convert them."""
    if dtype != "bfloat16":
        return params
    return jax.tree.map_with_path(
        lambda path, leaf: leaf.astype(dtype) if path[-1].key == "kernel" else leaf, params
    )


class _Dense(nn.Module):
    features: int
    dtype: str

    @nn.compact
    def __call__(self, x: Array) -> Array:
        kernel = self.param("kernel", _INITIAL, (x.shape[1], self.features))
        bias = self.param("bias", nn.initializers.zeros, (self.features,))
        return _product(x, kernel, self.dtype) + bias[None]


def _product(a: Array, b: Array, dtype: str) -> Array:
    """`a @ b`. Never transpose the result: on a CPU, XLA fails on that in bfloat16."""
    return _matmul(a.astype(dtype), b.astype(dtype)) if dtype == "bfloat16" else jnp.dot(a, b)


def _widened(x: Array) -> Array:
    return x.astype(jnp.promote_types(x.dtype, jnp.float32))


@jax.custom_vjp
def _matmul(a: Array, b: Array) -> Array:
    return jnp.dot(a, b, preferred_element_type=jnp.float32)


def _matmul_backward(operands: tuple[Array, Array], cotangent: Array) -> tuple[Array, Array]:
    """Keeps both products in the operands' type, where autodiff would widen them to float32."""
    a, b = operands
    cotangent = cotangent.astype(a.dtype)
    return _matmul(cotangent, b.T).astype(a.dtype), _matmul(a.T, cotangent).astype(b.dtype)


_matmul.defvjp(lambda a, b: (_matmul(a, b), (a, b)), _matmul_backward)


def _attend(
    c: RobertaConfig,
    distances: Array | None,
    qkv: Array,
    segments: Array,
    seed: Array | None = None,
) -> Array:
    """The heads' outputs [T, width], for the queries, keys and values `qkv` [T, 3 width]."""
    if segments.ndim == 2:
        blocks, numbers = (
            qkv.reshape(*segments.shape, -1),
            jnp.arange(len(segments), dtype="uint32"),
        )
        seeds = None if seed is None else seed[None] + numbers[:, None] * jnp.uint32([[0, 1]])
        attended = jax.vmap(functools.partial(_attend, c, distances))(blocks, segments, seeds)
        return attended.reshape(len(qkv), -1)
    bias = _bias(distances, segments)

    def attend(head: tuple[Array, Array]) -> Array:
        (query, key, value), index = head
        weights = _unnormalised_attention(query, key, bias(index), c.dtype)
        kept = _drop(weights, c.dropout, seed, 2 + index)
        return _product(kept, value, c.dtype) / weights.sum(1, keepdims=True)

    batch = None if _overflows_cache(len(qkv)) else c.heads
    heads = lax.map(attend, (_heads(c, qkv), jnp.arange(c.heads)), batch_size=batch)
    return heads.transpose(1, 0, 2).reshape(len(qkv), -1)


def _overflows_cache(tokens: int) -> bool:
    return jax.default_backend() == "cpu" and tokens > _CACHED_TOKENS


def _heads(c: RobertaConfig, qkv: Array) -> Array:
    """[heads, 3, T, width / heads]."""
    return qkv.reshape(len(qkv), 3, c.heads, -1).transpose(2, 1, 0, 3)


def _bias(distances: Array | None, segments: Array) -> Callable[[Array], Array]:
    """From a head's index to what is added to its scores [T, T]."""
    apart = jnp.where(segments[:, None] == segments[None], 0, -jnp.inf).astype(jnp.float32)
    if distances is None:
        return lambda head: apart
    size = len(segments)
    ahead = np.arange(1 - size, size)
    buckets = np.digitize(abs(ahead), _BUCKET_STARTS) + (ahead > 0) * (DISTANCE_BUCKETS // 2)
    by_offset = jnp.asarray(distances)[buckets].T

    def of_head(head: Array) -> Array:
        row = functools.partial(lax.dynamic_slice_in_dim, by_offset[head], slice_size=size)
        return apart + jax.vmap(row)(jnp.arange(size)[::-1])

    return of_head


def _unnormalised_attention(query: Array, key: Array, bias: Array, dtype: str) -> Array:
    scores = _product(query * query.shape[1] ** -0.5, key.T, dtype) + bias
    return jnp.exp(scores - lax.stop_gradient(scores.max(1, keepdims=True)))


def _gelu(x: Array) -> Array:
    return 0.5 * x * (1 + lax.erf(x * 0.5**0.5))


def _norm(config: RobertaConfig, name: str | None = None) -> nn.LayerNorm:
    return nn.LayerNorm(config.epsilon, use_fast_variance=False, name=name)


def _dropout_seed(module: Any) -> Array | None:
    """uint32 [2], or None if dropout is off."""
    if module.config.dropout == 0 or not module.has_rng("dropout"):
        return None
    return jax.random.key_data(module.make_rng("dropout"))[:2]


def _drop(x: Array, rate: float, seed: Array | None, site: Array | int = 0) -> Array:
    """Dropout with a mask of its own for each `site`.

    The mask is a hash of each entry's index, which on a CPU is several times faster than
    `jax.random` both to run and to compile.
    """
    if seed is None:
        return x
    index = lax.iota(jnp.uint32, x.size).reshape(x.shape)
    offset = _scramble(seed[0] + jnp.uint32(site))
    kept = _scramble(_scramble(index + offset) ^ seed[1]) >= jnp.uint32(int(rate * 2**32))
    return jnp.where(kept, x / (1 - rate), 0)


def _scramble(x: Array) -> Array:
    """MurmurHash3's finaliser, a permutation of uint32."""
    x = (x ^ (x >> 16)) * jnp.uint32(0x85EBCA6B)
    x = (x ^ (x >> 13)) * jnp.uint32(0xC2B2AE35)
    return x ^ (x >> 16)
