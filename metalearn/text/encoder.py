"""A frozen RoBERTa with its tokenizer: texts in, states and embeddings out."""

import dataclasses
import functools
import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from tqdm import tqdm

from metalearn._io.cache import Entry
from metalearn._io.checksums import checksum
from metalearn.base import PyTree
from metalearn.errors import InputError
from metalearn.nets.batching import overlapped
from metalearn.nets.packing import Block, batched_blocks, map_rows
from metalearn.nets.pretrained.roberta import Embeddings, Layer, RobertaConfig, cast_kernels
from metalearn.nets.pretrained.roberta_files import find_checkpoint, read_config
from metalearn.nets.pretrained.roberta_weights import random_weights, read_weights
from metalearn.text.tokens import Tokenizer

CacheDir = str | os.PathLike[str] | None

_FEWEST_SUMS = 32  # For a block. Each other number costs a compilation.


@dataclasses.dataclass(frozen=True, eq=False)
class Encoder:
    """What `load_encoder` returns.

    Attributes:
        config: The sizes, with the number of layers that were kept.
        params: The float32 weights, without the masked-token head.
        tokenizer: Splits text into windows.
    """

    config: RobertaConfig
    params: PyTree = dataclasses.field(repr=False)
    tokenizer: Tokenizer

    def embed(
        self, texts: Sequence[str], *, cache_dir: CacheDir = None, progress: bool = False
    ) -> np.ndarray:
        """Float32 [n, layers + 1, width]: the mean state of each text's tokens, at every depth.

        Depth 0 is the embeddings. A long text's mean is over the tokens of all its windows. The
        other texts change a text's result by rounding at most.

        Args:
            texts: Duplicates are computed once.
            cache_dir: Where to keep the results for later calls and other processes.
            progress: Whether to show a progress bar.

        Raises:
            InputError: Before any is embedded, if a text is past the limits in
                docs/researchers/roberta.md.
        """
        if isinstance(texts, str):
            raise TypeError("embed takes a list of texts, not one str")
        shape = (self.config.layers + 1, self.config.width)
        result = np.empty((len(texts), *shape), np.float32)
        missing: dict[str, list[int]] = {}
        for i, text in enumerate(texts):
            missing.setdefault(text, []).append(i)
        entries = {}
        if cache_dir is not None:
            entries = {t: Entry(cache_dir, ("embedding", t), self.identity) for t in missing}
        for text, entry in entries.items():
            if content := entry.read():
                result[missing.pop(text)] = np.frombuffer(content, "<f4").reshape(shape)
        pending = list(missing)
        for index, mean in self._means([*map(self.tokenizer.windows, pending)], progress):
            result[missing[pending[index]]] = mean
            if entries:
                entries[pending[index]].write(mean.astype("<f4").tobytes())
        return result

    def token_states(self, windows: Sequence[np.ndarray]) -> Iterator[tuple[int, np.ndarray]]:
        """Each of `tokenizer.windows`, by index, with its states [length, layers + 1, width]."""
        blocks = batched_blocks(windows, self.config.window)
        return map_rows(lambda block: _stack(self.states(block, self.config.layers)), blocks)

    def states(self, block: Block, depth: int, prefix: np.ndarray | None = None) -> list[Array]:
        """The embeddings and the first `depth` layers' outputs, each [T, width], for a block.

        `prefix` [k, width] replaces the first k tokens of each window.
        """
        params = self.compute_params
        states = [_embed(self.config, params["embeddings"], block.values, block.positions, prefix)]
        for i in range(depth):
            states.append(run_layer(self.config, params[f"layer_{i}"], states[-1], block.segments))
        return states

    @functools.cached_property
    def compute_params(self) -> PyTree:
        """`params`, with the matrices in the type that they are multiplied in."""
        return cast_kernels(self.params, self.config.dtype)

    @functools.cached_property
    def identity(self) -> str:
        """A hash of the sizes, the type, the tokenizer and every weight."""
        config = dataclasses.replace(self.config, dropout=0.0)
        return checksum([repr(config), self.tokenizer.definition, self.params], digits=64)

    def _means(
        self, texts: list[list[np.ndarray]], progress: bool
    ) -> Iterator[tuple[int, np.ndarray]]:
        """Each text's index and means [layers + 1, width], as soon as its last window is done."""
        rows = [window for text in texts for window in text]
        owners = np.repeat(np.arange(len(texts)), [len(text) for text in texts]).tolist()
        lengths = [sum(map(len, text)) for text in texts]
        left, sums = list(lengths), dict[int, np.ndarray]()
        results = overlapped(self._sums, batched_blocks(rows, self.config.window))
        hidden = not (progress and rows)
        with tqdm(total=sum(lengths), desc="Embedding", unit="token", disable=hidden) as bar:
            for done, by_depth in results:
                for row, total in zip(done.tolist(), np.stack(by_depth, 1), strict=False):
                    owner = owners[row]
                    sums[owner] = sums.get(owner, 0) + total
                    left[owner] -= len(rows[row])
                    bar.update(len(rows[row]))
                    if not left[owner]:
                        yield owner, sums.pop(owner) / lengths[owner]

    def _sums(self, block: Block) -> tuple[np.ndarray, list[Array]]:
        """The block's rows [r], and at each depth the sums [r or more, width] of their states."""
        rows, room = block.segments[block.starts], _FEWEST_SUMS
        while room < len(rows):
            room *= 4
        wanted = np.pad(rows, (0, room - len(rows)), "edge")
        block, wanted = jax.device_put((block, wanted))
        states = self.states(block, self.config.layers)
        return rows, [_sum_rows(each, block.segments, wanted) for each in states]


def load_encoder(
    name: str | os.PathLike[str],
    *,
    layers: int | None = None,
    dtype: str = "bfloat16",
    pretrained: bool = True,
) -> Encoder:
    """Loads a checkpoint of the RoBERTa architecture.

    Args:
        name: A folder, or a model on the Hugging Face hub.
        layers: How many layers to keep, from the first. None is all.
        dtype: "float32" or "bfloat16", for matrix products. A CPU with no bfloat16 instructions
            computes in float32, which is faster there.
        pretrained: False gives random weights, the same each time, and reads no weight file.

    Raises:
        InputError: For an unknown name, another architecture, pickled weights or a damaged file.
        OSError: If the model is not cached and cannot be downloaded.
        ImportError: Without the `text` extra.
    """
    folder, config = locate(name, layers=layers, dtype=dtype, pretrained=pretrained)
    params = read_weights(folder, config) if pretrained else random_weights(config)
    # Part by part, so that the host's copy of each is freed before the next is made.
    params = {part: jax.block_until_ready(jax.device_put(params.pop(part))) for part in [*params]}
    return Encoder(config, params, Tokenizer(folder, config))


def locate(
    name: str | os.PathLike[str], *, layers: int | None, dtype: str, pretrained: bool
) -> tuple[Path, RobertaConfig]:
    """The folder and the config for the arguments of `load_encoder`."""
    dtype = compute_dtype(dtype)
    folder = find_checkpoint(name, weights=pretrained)
    config = read_config(folder)
    if layers is not None and not 0 <= layers <= config.layers:
        raise InputError(f"layers must be from 0 to {config.layers} for {name}, not {layers}")
    kept = config.layers if layers is None else layers
    return folder, dataclasses.replace(config, layers=kept, dtype=dtype)


def compute_dtype(dtype: str) -> str:
    """`dtype`, or "float32" on a CPU with no bfloat16 instructions, where that is the faster."""
    if dtype not in ("float32", "bfloat16"):
        raise InputError(f'dtype must be "float32" or "bfloat16", not {dtype!r}')
    return dtype if jax.default_backend() != "cpu" or _cpu_has_bfloat16() else "float32"


@functools.partial(jax.jit, static_argnums=0)
def run_layer(config: RobertaConfig, params: PyTree, states: Array, segments: Array) -> Array:
    """`Layer.frozen`'s output [T, width], compiled once for all the layers."""
    return jnp.asarray(Layer(config).apply({"params": params}, states, segments, method="frozen"))


@functools.partial(jax.jit, static_argnums=0)
def _embed(config: RobertaConfig, params: PyTree, *inputs: Array | None) -> Array:
    return jnp.asarray(Embeddings(config).apply({"params": params}, *inputs))


@jax.jit
def _sum_rows(states: Array, segments: Array, rows: Array) -> Array:
    """A product, since on a GPU a scatter's sums come in any order."""
    return jnp.dot(
        (rows[:, None] == segments[None]).astype(states.dtype), states, precision="highest"
    )


@jax.jit
def _stack(states: list[Array]) -> Array:
    return jnp.stack(states, 1)


@functools.cache
def _cpu_has_bfloat16() -> bool:
    report = Path("/proc/cpuinfo")
    return report.exists() and bool(re.search(r"\b(avx512_|amx_)?bf16\b", report.read_text()))
