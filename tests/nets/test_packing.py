"""Packing rows into blocks, and the differentiable loop over them."""

import functools

import jax
import jax.numpy as jnp
import numpy as np

from metalearn.nets.batching import fetched, overlapped
from metalearn.nets.packing import (
    batched_blocks,
    map_rows,
    map_spans,
    pack,
    packed_blocks,
    sum_blocks,
)


def test_every_token_has_one_slot_and_few_blocks_are_used():
    lengths = np.random.default_rng(0).integers(0, 17, 40)

    @jax.jit
    def layout(lengths):
        packing = pack(lengths, 16)
        return packing.used, jax.vmap(lambda block: packing.slots(block, 16))(jnp.arange(40))

    used, (rows, places) = jax.device_get(layout(lengths))
    filled = sorted(zip(rows[rows < 40], places[rows < 40], strict=True))
    assert filled == [(row, place) for row in range(40) for place in range(lengths[row])]
    assert (rows[used:] == 40).all()
    assert used <= lengths.sum() / 16 * 11 / 9 + 1
    assert layout(0 * lengths)[0] == 0


def test_the_host_packs_as_the_device_does():
    lengths = np.random.default_rng(0).integers(1, 17, 40)
    packing = jax.device_get(jax.jit(pack, static_argnums=1)(lengths, 16))
    blocks = [*packed_blocks([np.zeros(length) for length in lengths], 16)]
    places = zip(packing.blocks, packing.starts, strict=True)
    assert [blocks[block].segments[start] for block, start in places] == [*range(40)]


def test_an_accelerator_is_given_more_before_the_host_waits(monkeypatch):
    monkeypatch.setattr(jax, "default_backend", lambda: "gpu")
    started = []
    results = fetched(started.append(i) or jax.device_put(i) for i in range(5))
    assert [(int(i), len(started)) for i in results] == [(0, 3), (1, 4), (2, 5), (3, 5), (4, 5)]


def test_overlapped_batches_come_back_in_order_and_few_are_taken_ahead():
    taken = []
    results = overlapped(jax.device_put, (taken.append(i) or i for i in range(20)))
    ahead = {int(i): len(taken) - i for i in results}
    assert list(ahead) == [*range(20)]
    assert max(ahead.values()) == 3


def test_rows_come_back_whole_from_the_host():
    rows = [np.arange(1 + i % 7) + i for i in range(1100)]
    outputs = dict(map_rows(lambda block: block.values - block.positions, batched_blocks(rows, 64)))
    assert [outputs[i].tolist() for i in range(1100)] == [[r[0]] * len(r) for r in rows]


def test_the_gradient_equals_autodiff_for_any_count_with_one_compilation():
    rng, traces = np.random.default_rng(0), []
    weights, data = rng.normal(size=(3, 3)), rng.normal(size=(5, 3))

    def block(weights, data, i):
        return jnp.tanh(data[i] @ weights)

    @jax.jit
    def both(weights, data, count):
        traces.append(count)

        def plain(w):
            return jnp.where(jnp.arange(5)[:, None] < count, jnp.tanh(data @ w), 0).sum(0)

        sums = plain, lambda w: sum_blocks(block, w, data, count)
        return [jax.value_and_grad(lambda w, f=f: jnp.sin(f(w)).sum())(weights) for f in sums]

    for count in (0, 2, 5):
        for expected, actual in zip(*both(weights, data, count), strict=True):
            np.testing.assert_allclose(actual, expected, atol=1e-6)
    assert len(traces) == 1


def test_spans_give_what_the_whole_block_gives():
    def segment_sums(values, segments):
        return (segments[:, None] == segments[None]) @ values

    rng, by_spans = np.random.default_rng(0), jax.jit(functools.partial(map_spans, segment_sums))
    for longest in [1, 3, 9, 20, 60, 300] * 5:
        segments = np.repeat(rng.permutation(37), rng.integers(1, longest + 1, 37))[:37]
        values = rng.integers(100, size=(37, 2))
        np.testing.assert_array_equal(by_spans(values, segments), segment_sums(values, segments))


def test_a_trimmed_block_keeps_its_rows():
    for length, size in (1, 4), (4, 4), (5, 8), (9, 16):
        (block,) = packed_blocks([np.arange(length)], 16)
        assert block.trimmed().values.tolist() == [*range(length), *[0] * (size - length)]
