import dataclasses
import functools
import itertools
import logging

import chex
import jax
import numpy as np
import pytest

from metalearn import InputError
from metalearn.data import AttributeSet, ambiguous_tasks, attribute_episodes

PROTOCOLS = ["published", "exclusive", "conflicting"]


def table(values, categories, image_split=None, attribute_split=None):
    """An attribute set whose images spell out their own row numbers."""
    count, width = values.shape
    digits = np.arange(count, dtype="<u4").view(np.uint8).reshape(count, 1, 1, 4)
    return AttributeSet(
        images=digits[..., :3].copy(),
        values=values,
        names=tuple(f"a{i}" for i in range(width)),
        categories=np.array(categories),
        category_names=tuple(f"c{i}" for i in range(max(categories) + 1)),
        image_split=np.zeros(count, np.int8) if image_split is None else image_split,
        attribute_split=attribute_split,
    )


def cells(sizes, categories=(0, 1, 2)):
    """A table of three attributes with `sizes[k]` rows of each pattern that has k of them."""
    patterns = np.array(list(itertools.product([False, True], repeat=3)))
    return table(patterns.repeat(np.take(sizes, patterns.sum(1)), axis=0), categories)


def rows(x):
    return np.rint(np.asarray(x)[..., 0, 0, :] * 255).astype(int) @ [1, 256, 65536]


@functools.partial(jax.jit, compiler_options={"xla_backend_optimization_level": 0})
def batch(sampler, keys):
    return jax.vmap(sampler)(keys)


def draw(sampler, count):
    return jax.device_get(batch(sampler, jax.random.split(jax.random.key(0), count)))


def all_different(indices):
    return (np.diff(np.sort(indices, axis=-1), axis=-1) > 0).all()


@pytest.fixture(scope="module")
def data():
    rng = np.random.default_rng(0)
    return table(
        rng.random((7000, 8)) < 0.45,
        [0, 1, 2, 2, 0, 1, 2, 3],
        rng.choice(3, 7000, p=[0.7, 0.1, 0.2]).astype(np.int8),
        np.array([0, 2, 0, 0, 2, 0, 2, 2], np.int8),
    )


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_tasks_follow_the_protocol(data, protocol):
    tasks = draw(ambiguous_tasks(data, "train", protocol=protocol), 2000)
    support, queries = rows(tasks.support.x), rows(tasks.queries.x)
    assert tasks.support.x.dtype == tasks.labels.dtype == np.float32
    assert tasks.support.y.dtype == tasks.queries.y.dtype == np.int32
    assert queries.shape == tasks.queries.y.shape == (2000, 3, 10)
    assert (data.image_split[queries] == 0).all()
    assert set(tasks.attributes.ravel()) == {0, 2, 3, 5}
    shown = data.values[support[:, :, None], tasks.attributes[:, None]]
    assert (shown == tasks.support.y[:, :, None]).all()

    for mode in range(3):
        assert all_different(np.hstack([support, queries[:, mode]]))
        values = data.values[queries[:, mode, :, None], tasks.attributes[:, None]]
        pair, third = np.delete(values, mode, axis=2), values[..., mode]
        positive = tasks.queries.y[:, mode] == 1
        assert (positive.sum(1) == 5).all()
        assert pair[positive].all()
        if protocol == "published":
            assert third[positive].mean() == pytest.approx(0.45, abs=0.05)
        else:
            assert not third[positive].any()
        if protocol == "conflicting":
            assert third[~positive].all()
            assert (pair[~positive].sum(1) == 1).all()
            from_first = pair[~positive][:, 0].reshape(-1, 5).sum(1)
            assert set(from_first) == {2, 3}
            assert from_first.mean() == pytest.approx(2.5, abs=0.05)
            assert all_different(data.categories[tasks.attributes])
        else:
            assert not pair[~positive].any()
            assert third[~positive].mean() == pytest.approx(0.45, abs=0.05)
        kinds = data.categories[np.delete(tasks.attributes, mode, axis=1)]
        np.testing.assert_array_equal(tasks.labels[:, mode], np.eye(4)[kinds].max(1))


def test_episodes_are_disjoint_and_uniform_over_triples_modes_and_rows(data):
    episodes = draw(attribute_episodes(data, "test", queries=8, protocol="exclusive"), 10_000)
    support, query = rows(episodes.support.x), rows(episodes.query.x)
    assert all_different(np.hstack([support, query]))
    assert set(np.hstack([support, query]).ravel()) == set(np.flatnonzero(data.image_split == 2))

    # The four test attributes have different categories, so the label names the mode's pair.
    values = data.values[:, [4, 1, 6, 7]]
    pair = episodes.side == 1
    assert values[query[:, 8:]].all(1)[pair].all()
    triple = values[support[:, 5:]].all(1) & ~values[support[:, :5]].any(1)
    _, counts = np.unique(np.hstack([triple, pair])[triple.sum(1) == 3], axis=0, return_counts=True)
    np.testing.assert_allclose(counts, np.full(12, 10_000 / 12), rtol=0.12)


@pytest.mark.parametrize(
    ("protocol", "sizes"),
    [("published", [2, 3, 3, 2]), ("exclusive", [5, 0, 3, 2]), ("conflicting", [2, 0, 3, 2])],
)
def test_a_triple_is_usable_exactly_when_its_groups_can_be_filled(protocol, sizes):
    options = {"shots": 2, "queries": 3, "protocol": protocol, "new_attributes": False}
    episodes = draw(attribute_episodes(cells(sizes), "train", **options), 200)
    assert all_different(np.hstack([rows(episodes.support.x), rows(episodes.query.x)]))
    for smaller in np.flatnonzero(sizes):
        with pytest.raises(InputError, match=r"train split .* too few .* \(a0, a1, a2\), has \d"):
            attribute_episodes(cells(sizes - np.eye(4, dtype=int)[smaller]), "train", **options)


def test_unusable_triples_are_left_out_and_counted(data, caplog):
    values = data.values.copy()
    values[:, 3] = ~values[:, 0]
    with caplog.at_level(logging.INFO, "absl"):
        sampler = ambiguous_tasks(dataclasses.replace(data, values=values), "train")
    assert "2 usable triples of 4" in caplog.text
    assert np.unique(draw(sampler, 50).attributes, axis=0).tolist() == [[0, 2, 5], [2, 3, 5]]


@pytest.mark.parametrize(("new", "expected"), [(True, {0, 2, 3, 5}), (False, set(range(8)))])
def test_validation_attributes(data, new, expected):
    tasks = draw(ambiguous_tasks(data, "validation", new_attributes=new), 100)
    assert set(tasks.attributes.ravel()) == expected
    assert (data.image_split[rows(tasks.queries.x)] == 1).all()


def test_host_equals_device_under_scan_and_vmap(data, tmp_path):
    np.save(tmp_path / "images.npy", data.images)
    mapped = dataclasses.replace(data, images=np.load(tmp_path / "images.npy", mmap_mode="r"))
    size = 3 * (data.image_split == 2).sum()
    device, host = (ambiguous_tasks(mapped, "test", device_bytes=n) for n in (size, size - 1))
    held = [sum(v.size for v in jax.tree.leaves(s) if v.dtype == np.uint8) for s in (device, host)]
    assert held == [size, 0]

    keys = jax.random.split(jax.random.key(0), (3, 4))
    run = jax.jit(lambda sampler: jax.lax.map(jax.vmap(sampler), keys))
    chex.assert_trees_all_equal(run(device), run(host))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"split": "val"}, "Unknown split 'val'"),
        ({"protocol": "strict"}, "Unknown protocol 'strict'"),
        ({"shots": 0}, "shots must be a positive integer"),
        ({"queries": 2.5}, "queries must be a positive integer"),
        ({"device_bytes": -1}, "device_bytes"),
        ({"new_attributes": True}, "needs an attribute split"),
        ({"protocol": "conflicting"}, "three different categories"),
        ({"split": "test"}, r"test split \(0 images\)"),
        ({"shots": 31}, "30 of the 31 images needed with a0, with a1, with a2"),
    ],
)
def test_bad_input(options, message):
    options = {"split": "train", "new_attributes": False} | options
    with pytest.raises(ValueError, match=message):
        attribute_episodes(cells([30] * 4, categories=(0, 0, 1)), **options)


@pytest.mark.parametrize("width", [2, 321])
def test_attribute_limits(width):
    with pytest.raises(InputError, match=f"3 to 320 attributes, and the train split has {width}"):
        attribute_episodes(
            table(np.ones((4, width), bool), [0] * width), "train", new_attributes=False
        )
