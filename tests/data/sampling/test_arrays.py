import functools

import chex
import jax
import numpy as np
import pytest

from metalearn import InputError
from metalearn.data import class_episodes, task_episodes

NAMES = np.array(["ant", "bee", "cat", "dog", "eel"])
GROUP = np.random.default_rng(0).permutation(np.arange(5).repeat([5, 6, 9, 20, 40]))
ROW = np.arange(len(GROUP))


@functools.partial(jax.jit, compiler_options={"xla_backend_optimization_level": 0})
def batch(sampler, keys):
    return jax.vmap(sampler)(keys)


def draw(sampler, count):
    return jax.device_get(batch(sampler, jax.random.split(jax.random.key(0), count)))


def all_different(indices):
    return (np.diff(np.sort(indices, axis=-1), axis=-1) > 0).all()


@pytest.fixture(scope="module")
def episodes():
    return draw(class_episodes(ROW, NAMES[GROUP], ways=3, shots=2, queries=3), 10_000)


def test_support_and_query_are_disjoint_and_share_their_classes(episodes):
    support, query, _ = episodes
    assert all_different(np.hstack([support.x, query.x]))
    classes = GROUP[support.x[:, ::2]]
    assert all_different(classes)
    for part in (support, query):
        np.testing.assert_array_equal(GROUP[part.x], np.take_along_axis(classes, part.y, axis=1))


def test_classes_go_to_slots_uniformly_whatever_their_size(episodes):
    _, counts = np.unique(GROUP[episodes.support.x[:, ::2]], axis=0, return_counts=True)
    assert len(counts) == 5 * 4 * 3
    assert ((counts - counts.mean()) ** 2 / counts.mean()).sum() < 100  # chi-squared, 59 degrees


def test_rows_of_a_class_are_equally_likely(episodes):
    for part, count in ((episodes.support, 2), (episodes.query, 3)):
        expected = 10_000 * 3 / 5 * count / np.bincount(GROUP)[GROUP]
        np.testing.assert_allclose(np.bincount(part.x.ravel()), expected, rtol=0.2)


def test_task_episodes_keep_rows_targets_and_side_together():
    y = np.stack([ROW / 2, -ROW], axis=1)
    sampler = task_episodes(ROW, y, NAMES[GROUP], shots=2, queries=3, side=np.eye(5)[GROUP])
    support, query, side = draw(sampler, 10_000)
    assert (support.x.shape, query.x.shape) == ((10_000, 2), (10_000, 3))
    rows = np.hstack([support.x, query.x])
    assert all_different(rows)
    assert (GROUP[rows] == side.argmax(1)[:, None]).all()
    np.testing.assert_array_equal(np.hstack([support.y, query.y]), y[rows])
    np.testing.assert_allclose(side.mean(0), 0.2, atol=0.02)


@pytest.mark.parametrize("kind", ["class", "task"])
def test_host_equals_device_and_pixels_are_scaled(kind):
    x = {"image": np.tile(ROW.astype(np.uint8)[:, None, None], (1, 2, 2)), "row": ROW / 1}

    def run(device_bytes):
        options = {"shots": 2, "queries": 1, "device_bytes": device_bytes}
        if kind == "class":
            return draw(class_episodes(x, GROUP, ways=2, **options), 8)
        return draw(task_episodes(x, ROW.astype(np.uint8), GROUP, **options), 8)

    device, host = run(None), run(0)
    chex.assert_trees_all_equal(device, host, strict=True)
    assert host.query.x["image"].dtype == np.float32
    assert np.issubdtype(host.query.y.dtype, np.integer)
    np.testing.assert_allclose(host.query.x["image"][..., 0, 0], host.query.x["row"] / 255, 1e-6)


def test_samplers_of_one_shape_share_a_trace_and_keep_their_own_data():
    @jax.jit
    @chex.assert_max_traces(n=1)
    def first(sampler):
        return sampler(jax.random.key(0)).support.x[0]

    a, b = (class_episodes(ROW + n, GROUP, ways=2, shots=1, queries=1) for n in (0, 100))
    assert first(b) - first(a) == 100


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"queries": 5}, "needs 7 rows .* class 'ant' has 5, class 'bee' has 6$"),
        ({"y": ROW}, "class 4 has 1, and 75 more"),
        ({"ways": 6}, "ways=6 .* y has 5"),
        ({"ways": 0}, "ways must be a positive integer"),
        ({"x": {"a": ROW, "b": ROW[1:]}}, r"x\['b'\] has shape \(79,\), .* 80 rows of y"),
        ({"x": NAMES[GROUP]}, "x must be numeric"),
        ({"x": ROW << 40}, "overflow int32"),
        ({"x": None}, "x holds no arrays"),
        ({"y": np.eye(5)[GROUP]}, r"y must have shape \[N\]"),
        ({"y": np.where(ROW == 3, np.nan, GROUP)}, "y is NaN in row 3"),
        ({"y": [None, *NAMES[GROUP[1:]]]}, "cannot be sorted"),
    ],
)
def test_bad_class_input(options, message):
    defaults = {"x": ROW, "y": NAMES[GROUP], "ways": 2, "shots": 2, "queries": 3}
    with pytest.raises(ValueError, match=message):
        class_episodes(**defaults | options)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"queries": 4}, "task 'ant' has 5"),
        ({"y": ROW[1:]}, r"y has shape \(79,\), .* 80 rows of task"),
        ({"side": np.eye(5)}, r"side has shape \(5, 5\)"),
        ({"side": ROW * (GROUP == 2)}, "varies in task 'cat'"),
    ],
)
def test_bad_task_input(options, message):
    defaults = {"x": ROW, "y": ROW, "task": NAMES[GROUP], "shots": 2, "queries": 3}
    with pytest.raises(InputError, match=message):
        task_episodes(**defaults | options)
