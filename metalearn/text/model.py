"""A pretrained text transformer as a `Model`, with the tokens that it reads."""

import os
from collections.abc import Iterable

import jax
import jax.numpy as jnp
import numpy as np
from flax import linen as nn
from jax import Array

from metalearn._checks import check_counts
from metalearn.base import Model, PyTree
from metalearn.errors import InputError
from metalearn.nets.pretrained.roberta import Roberta, RobertaConfig
from metalearn.nets.pretrained.roberta_weights import random_weights, read_weights
from metalearn.text.encoder import locate
from metalearn.text.tokens import Tokenizer


def pretrained_transformer(
    name: str | os.PathLike[str],
    outputs: int | None = None,
    *,
    layers: int | None = None,
    dtype: str = "float32",
    pretrained: bool = True,
) -> Model:
    """RoBERTa or BERT for any learner. Its `init` returns the pretrained weights.

    It maps tokens [n, length] from `tokenize` to the mean [n, width] of each text's states in the
    last layer. Padding changes nothing, and a key switches dropout on. Under "params" are
    "embeddings", "layer_0" and so on.

    Args:
        name: A folder, or a model on the Hugging Face hub.
        outputs: If given, a new linear layer, "output", maps the mean to [n, outputs].
        layers: How many layers to keep, from the first. None is all.
        dtype: "float32", "bfloat16" for the matrix products alone, or "float64", which needs
            JAX's `jax_enable_x64`.
        pretrained: False gives random weights, the same each time, and reads no weight file.

    Raises:
        InputError: For an unknown name, another architecture, pickled weights or a damaged file.
        OSError: If the model is not cached and cannot be downloaded.
        ImportError: Without the `text` extra.
    """
    if dtype not in ("float32", "bfloat16", "float64"):
        raise InputError(f'dtype must be "float32", "bfloat16" or "float64", not {dtype!r}')
    if jax.dtypes.canonicalize_dtype(dtype) != dtype:
        raise InputError('dtype="float64" needs jax.config.update("jax_enable_x64", True)')
    if outputs is not None:
        check_counts(outputs=outputs)
    products, stored = ("float32", dtype) if dtype == "float64" else (dtype, "float32")
    folder, config = locate(name, layers=layers, dtype=products, pretrained=pretrained)
    output = None if outputs is None else nn.Dense(outputs)

    def init(key: Array | None = None, x: Array | None = None) -> PyTree:
        params = read_weights(folder, config) if pretrained else random_weights(config)
        if output is not None:
            key = jax.random.key(0) if key is None else key
            params["output"] = output.init(key, jnp.zeros((1, config.width)))["params"]
        return {"params": jax.tree.map(lambda leaf: leaf.astype(stored, copy=False), params)}

    def apply(params: PyTree, x: Array, key: Array | None = None) -> Array:
        means = _mean_states(config, params, x, key)
        if output is None:
            return means
        return jnp.asarray(output.apply({"params": params["params"]["output"]}, means))

    return Model(init, apply)


def tokenize(
    name: str | os.PathLike[str], texts: Iterable[str], *, length: int | None = None
) -> np.ndarray:
    """The tokens of `texts` for `pretrained_transformer(name)`, as int32 [n, length].

    Shorter texts are filled with the padding token. No text is cut: one that is longer than the
    model's window, of about 512 tokens, is read in several.

    Args:
        name: As in `pretrained_transformer`.
        texts: Each of up to a million characters.
        length: By default, the longest text's. Give it so that several calls have one shape.

    Raises:
        InputError: If a text has more than `length` tokens.
    """
    if isinstance(texts, str):
        raise TypeError("tokenize takes a list of texts, not one str")
    folder, config = locate(name, layers=None, dtype="float32", pretrained=False)
    tokenizer = Tokenizer(folder, config)
    rows = [np.concatenate(tokenizer.windows(text)) for text in texts]
    length = max(map(len, rows), default=1) if length is None else length
    check_counts(length=length)
    tokens = np.full((len(rows), length), config.pad_id, np.int32)
    for index, row in enumerate(rows):
        if len(row) > length:
            raise InputError(
                f"Text {index} has {len(row):,} tokens, and length is {length:,}. Raise it to "
                f"{max(map(len, rows)):,}, or shorten the texts"
            )
        tokens[index, : len(row)] = row
    return tokens


def _mean_states(config: RobertaConfig, params: PyTree, tokens: Array, key: Array | None) -> Array:
    if jnp.ndim(tokens) != 2 or not jnp.issubdtype(tokens.dtype, jnp.integer):
        raise InputError(
            f"A text model reads integer tokens [n, length], not {tokens.dtype}"
            f"{list(tokens.shape)}. metalearn.text.tokenize gives them"
        )
    n, length = tokens.shape
    size = min(length, config.window)
    tokens = jnp.pad(tokens, ((0, 0), (0, -length % size)), constant_values=config.pad_id)
    real = (tokens != config.pad_id).reshape(-1, size)
    positions = jnp.maximum(real.cumsum(1) - 1, 0)
    rngs = None if key is None else {"dropout": key}
    states = Roberta(config).apply(params, tokens.ravel(), real, positions.ravel(), rngs=rngs)
    last, real = (
        jnp.asarray(states)[-1].reshape(*tokens.shape, config.width),
        real.reshape(n, -1, 1),
    )
    return jnp.where(real, last, 0).sum(1) / jnp.maximum(real.sum(1), 1).astype(last.dtype)
