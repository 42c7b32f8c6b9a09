import jax
import numpy as np
import pytest

from metalearn import InputError
from metalearn.data.regression.functions import (
    function_episodes,
    read_regression_tasks,
    regression_tasks,
)


@pytest.fixture(scope="module")
def tasks():
    return regression_tasks(12, seed=3)


def fit(columns, functions):
    """Least-squares coefficients, which must explain `functions` [n, points] exactly."""
    design = np.stack(columns, 1).astype(float)
    coefficients = np.linalg.lstsq(design, functions.T.astype(float))[0]
    np.testing.assert_allclose(design @ coefficients, functions.T, atol=1e-4)
    return coefficients


def test_solutions_belong_to_their_family_and_its_ranges(tasks):
    x = tasks.grid
    sines, cubics, lines = (
        np.vstack(tasks.family_solutions[tasks.fits[:, f], f]) for f in range(3)
    )
    a, b = fit([np.sin(x), -np.cos(x)], sines)
    assert 0.099 < np.hypot(a, b).min() < np.hypot(a, b).max() < 5.001
    assert (b > -1e-4).all()  # The phase is in [0, π].
    assert (np.abs(fit([x**0, x, x**2, x**3], cubics)).max(1) < [1.001, 0.101, 0.101, 0.101]).all()
    assert np.abs(fit([x**0, x], lines)).max() < 3.001


def test_solutions_fit_the_support(tasks):
    for x, y, solutions in zip(tasks.x, tasks.y, tasks.solutions, strict=True):
        errors = [np.abs(np.interp(x, tasks.grid, f) - y).mean() for f in solutions]
        assert 0.35 < max(errors) < 0.42


def test_lines_have_the_stated_noise_and_a_third_of_the_tasks():
    keys = jax.random.split(jax.random.key(0), 900)
    episodes = jax.device_get(jax.jit(jax.vmap(function_episodes()))(keys))
    np.testing.assert_allclose(episodes.side.mean(0), 1 / 3, atol=0.05)
    lines = episodes.side[:, 2] == 1
    x, y = episodes.query.x[lines, :, 0], episodes.query.y[lines, :, 0]
    squares = [np.polyfit(*points, 1, full=True)[1] for points in zip(x, y, strict=True)]
    assert np.sqrt(np.mean(squares) / 48) == pytest.approx(0.3, rel=0.03)


def test_tasks_survive_a_file(tasks, tmp_path):
    np.savez(tmp_path / "tasks.npz", **tasks._asdict())
    for read, written in zip(read_regression_tasks(tmp_path / "tasks.npz"), tasks, strict=True):
        np.testing.assert_array_equal(read, written)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda a: {k: v for k, v in a.items() if k != "grid"}, "lacks the arrays: grid"),
        (lambda a: a | {"y": a["y"][:, :3]}, r"y has shape \(12, 3\)"),
        (lambda a: a | {"x": a["x"] * np.nan}, "x has values that are not finite"),
        (lambda a: a | {"family": a["family"] + 3}, "family must be"),
        (lambda a: a | {"x": a["x"].astype(str)}, "x must hold real numbers"),
        (lambda a: a | {"x": np.full(a["x"].shape, 1e300)}, "x has values that are not finite"),
    ],
)
def test_a_bad_file_is_refused_by_name(tasks, tmp_path, change, message):
    np.savez(tmp_path / "tasks.npz", **change(tasks._asdict()))
    with pytest.raises(InputError, match=message):
        read_regression_tasks(tmp_path / "tasks.npz")


def test_a_float64_run_is_tested_on_the_same_tasks():
    with jax.enable_x64():
        wide = regression_tasks(2, seed=3)
    jax.tree.map(np.testing.assert_array_equal, wide, regression_tasks(2, seed=3))
