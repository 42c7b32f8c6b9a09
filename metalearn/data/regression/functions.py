"""Ambiguous regression: sinusoids, cubics and lines seen through five noisy points."""

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.tree_util import Partial

from metalearn._io.archives import read_npz
from metalearn.base import Episode, Examples
from metalearn.errors import InputError

FAMILIES = ("sinusoid", "polynomial", "line")

NOISE = 0.3  # The standard deviation of the targets' noise.
_X_LIMIT, _GRID_POINTS = 4.0, 50
_SOLUTIONS, _MAX_ERROR = 100, 0.4  # A task's ground truth. The VMAML paper gives no threshold.
_SEARCH = 100_000  # The functions of each family among which solutions are sought.
_MAX_DRAWS_A_TASK = 20

# Every family is linear in (1, x, x², x³, sin x, cos x), so a function is six coefficients.


class RegressionTasks(NamedTuple):
    """Tasks with their ground truth.

    Attributes:
        x: The support inputs [tasks, shots].
        y: The support targets [tasks, shots].
        family: The weak label, an index into `FAMILIES` [tasks].
        grid: Where functions are compared [points].
        solutions: Functions of all families that fit the support [tasks, solutions, points].
        family_solutions: The same for each family alone [tasks, 3, solutions, points], NaN
            where too few of it fit.
    """

    x: np.ndarray
    y: np.ndarray
    family: np.ndarray
    grid: np.ndarray
    solutions: np.ndarray
    family_solutions: np.ndarray

    @property
    def support(self) -> Examples:
        """The support sets, with `x` and `y` [tasks, shots, 1]."""
        return Examples(jnp.asarray(self.x[..., None]), jnp.asarray(self.y[..., None]))

    @property
    def fits(self) -> np.ndarray:
        """[tasks, 3] bool: the families that have solutions."""
        return np.isfinite(self.family_solutions).all((2, 3))


def function_episodes(*, shots: int = 5, queries: int = 50) -> Callable[[Array], Episode]:
    """A sampler `key -> Episode` of the tasks of the VMAML paper's appendix A.2.

    `x` and `y` are [n, 1], `y` is noisy in both sets, and `side` is the one-hot family [3].
    """
    if shots < 1 or queries < 1:
        raise InputError(f"shots and queries must be positive, not {shots} and {queries}")

    def sample(key: Array) -> Episode:
        family_key, function_key, x_key, noise_key = jax.random.split(key, 4)
        family = jax.random.randint(family_key, (), 0, len(FAMILIES))
        x = jax.random.uniform(x_key, (shots + queries,), minval=-_X_LIMIT, maxval=_X_LIMIT)
        y = draw_functions(function_key)[family] @ basis(x)
        x, y = x[:, None], (y + NOISE * jax.random.normal(noise_key, x.shape))[:, None]
        label = jax.nn.one_hot(family, len(FAMILIES))
        return Episode(Examples(x[:shots], y[:shots]), Examples(x[shots:], y[shots:]), label)

    return Partial(sample)


@jax.enable_x64(False)  # JAX's 64-bit mode draws other numbers from a key.
def regression_tasks(count: int, *, seed: int = 0, shots: int = 5) -> RegressionTasks:
    """Draws `count` tasks with their ground truth, which are the same in float32 and float64 runs.

    A task's solutions are 100 functions from the prior whose mean absolute error on the support
    is below 0.4. A task with too few is redrawn.
    """
    if count < 1:
        raise InputError(f"count must be positive, not {count}")
    prior_key, task_key = jax.random.split(jax.random.key(seed))
    prior = np.asarray(jax.jit(jax.vmap(draw_functions))(jax.random.split(prior_key, _SEARCH)))
    grid = np.linspace(-_X_LIMIT, _X_LIMIT, _GRID_POINTS, dtype=np.float32)
    on_grid = np.asarray(basis(grid))
    sampler = function_episodes(shots=shots, queries=1)
    rng = np.random.default_rng(seed)

    @jax.jit
    def search(prior: Array, index: int) -> tuple[Episode, Array]:
        episode = sampler(jax.random.fold_in(task_key, index))
        x, y, _ = episode.support
        return episode, jnp.abs(prior @ basis(x[:, 0]) - y.T[None]).mean(-1) < _MAX_ERROR

    def choose(functions: np.ndarray) -> np.ndarray:
        if len(functions) < _SOLUTIONS:
            return np.full((_SOLUTIONS, _GRID_POINTS), np.nan, np.float32)
        return rng.choice(functions, _SOLUTIONS, replace=False) @ on_grid

    rows = []
    on_device = jnp.asarray(prior)
    for index in range(_MAX_DRAWS_A_TASK * (count + 1)):
        ((x, y, _), _, label), fit = jax.device_get(search(on_device, index))
        if fit.sum() >= _SOLUTIONS:
            by_family = [choose(prior[fit[:, f], f]) for f in range(len(FAMILIES))]
            rows.append((x[:, 0], y[:, 0], label.argmax(), choose(prior[fit]), by_family))
        if len(rows) == count:
            x, y, family, *solutions = map(np.array, zip(*rows, strict=True))
            return RegressionTasks(x, y, family, grid, *solutions)
    raise InputError(f"Too few tasks with {shots} shots have {_SOLUTIONS} solutions")


def read_regression_tasks(path: str | Path) -> RegressionTasks:
    """Reads an `.npz` file that has an array for each field of `RegressionTasks`."""
    fields = read_npz(Path(path).expanduser(), RegressionTasks._fields)
    for name, array in fields.items():
        if array.dtype.kind not in "iuf":
            raise InputError(f"{path}: {name} must hold real numbers, not {array.dtype}")
        with np.errstate(over="ignore", invalid="ignore"):
            fields[name] = array.astype(np.float32)

    sizes = {"3": len(FAMILIES)}
    layout = ("tasks shots", "tasks shots", "tasks", "points")
    layout_of_solutions = ("tasks solutions points", "tasks 3 solutions points")
    for (name, array), text in zip(fields.items(), layout + layout_of_solutions, strict=True):
        axes = text.split()
        expected = tuple(sizes.setdefault(a, n) for a, n in zip(axes, array.shape, strict=False))
        if array.ndim != len(axes) or array.shape != expected or not array.size:
            raise InputError(f"{path}: {name} has shape {array.shape}, not {axes} with {sizes}")
        if name != "family_solutions" and not np.isfinite(array).all():
            raise InputError(f"{path}: {name} has values that are not finite")
    if not np.isin(fields["family"], range(len(FAMILIES))).all():
        raise InputError(f"{path}: family must be 0, 1 or 2")
    return RegressionTasks(**fields | {"family": fields["family"].astype(np.int32)})


def basis(x: Array | np.ndarray) -> Array:
    """[6, n] for `x` [n]."""
    return jnp.stack([jnp.ones_like(x), x, x**2, x**3, jnp.sin(x), jnp.cos(x)])


def draw_functions(key: Array) -> Array:
    """One function of each family, as coefficients [3, 6]. Amplitudes are in [0.1, 5]."""
    u = jax.random.uniform(key, (4,), minval=-1, maxval=1)
    amplitude, phase = 2.55 + 2.45 * u[0], jnp.pi / 2 * (1 + u[1])
    sinusoid = [0, 0, 0, 0, amplitude * jnp.cos(phase), -amplitude * jnp.sin(phase)]
    polynomial = [u[0], 0.1 * u[1], 0.1 * u[2], 0.1 * u[3], 0, 0]
    line = [3 * u[0], 3 * u[1], 0, 0, 0, 0]
    return jnp.array([sinusoid, polynomial, line])
