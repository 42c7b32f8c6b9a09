"""A network with its convolutions and pooling exchanged has the values and derivatives it had."""

import functools
import re

import chex
import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from flax import linen, nnx
from jax import lax
from jax.sharding import AxisType

import metalearn as ml
from metalearn import ops
from metalearn._rewriting import convolution

KEY = jax.random.key(0)
SLOW = re.compile(r"stablehlo\.(convolution|reduce_window|select_and_scatter)")


def slow_operations(function, *arguments, platform="cpu"):
    lowered = jax.jit(function).trace(*arguments).lower(lowering_platforms=(platform,))
    return sorted(SLOW.findall(lowered.as_text()))


def fast(function):
    return ml.fast_convolutions(ml.Model(None, lambda w, x, key=None: function(w, x))).apply


def derivatives(function):
    """The outputs, with first and second derivatives for both arguments."""

    def slope(w, x):
        gradient = jax.grad(lambda w, x: jnp.sin(function(w, x)).mean(), (0, 1))(w, x)
        return optax.tree.sum(jax.tree.map(jnp.square, gradient)), (function(w, x), gradient)

    return jax.grad(slope, (0, 1), has_aux=True)


def assert_same(function, w, x, around=lambda f: f):
    ours, theirs = around(derivatives(fast(function))), around(derivatives(function))
    assert not slow_operations(ours, w, x)
    chex.assert_trees_all_close(jax.jit(ours)(w, x), jax.jit(theirs)(w, x), rtol=1e-7, atol=1e-9)


def pool(x, largest, window, strides, padding="VALID"):
    start, combine = (-np.inf, lax.max) if largest else (0.0, lax.add)
    return lax.reduce_window(x, start, combine, window, strides, padding)


def convolve(w, x):
    return lax.conv_general_dilated(x, w, (1, 1), "SAME", None, None, ("NHWC", "HWIO", "NHWC"))


def block(w, x):
    return pool(convolve(w, x), True, (1, 2, 2, 1), (1, 1, 1, 1), "SAME")


def normal(*shape):
    return np.random.default_rng(shape).normal(size=shape) / 2


@pytest.fixture(autouse=True)
def on_the_cpu():
    with jax.default_device(jax.devices("cpu")[0]):
        yield


@pytest.fixture
def exact():
    with jax.enable_x64():
        yield


@pytest.mark.parametrize("seed", range(8))
def test_a_random_convolution_and_pooling(seed, exact):
    rng = np.random.default_rng(seed)
    space = "HWD"[: (2, 1, 2, 3, 2)[seed % 5]]

    def some(low, high, *shape):
        return rng.integers(low, high + 1, (len(space), *shape)).tolist()

    layout = tuple("".join(rng.permutation(list(two + space))) for two in ("NC", "IO", "NC"))
    sides = {"N": 2, "C": 3, "I": 3, "O": rng.choice([2, 7])}
    x = normal(*((sides | dict(zip(space, some(10, 12), strict=True)))[a] for a in layout[0]))
    w = normal(*((sides | dict(zip(space, some(1, 4), strict=True)))[a] for a in layout[1]))
    spacing = some(1, 1 + seed % 2), some(-1, 3, 2), some(1, 1 + (seed % 3 == 2)), some(1, 2)
    window, strides = ([rng.integers(1, 4) if a in space else 1 for a in layout[2]] for _ in "ab")

    def network(w, x):
        y = jnp.tanh(lax.conv_general_dilated(x, w, *spacing, layout))
        return pool(y, seed % 4 < 2, window, strides, "SAME")

    assert_same(network, w, x)


@pytest.mark.parametrize(("padding", "chunk"), [("SAME", 2**20), ("VALID", 15000)])
def test_wide_3_by_3_layers_whole_and_in_chunks(padding, chunk, exact, monkeypatch):
    monkeypatch.setattr(convolution, "_CHUNK", chunk)
    layer = linen.Conv(8, (3, 3), padding=padding, use_bias=False)
    w, x = normal(3, 3, 8, 8), normal(13, 8, 9, 8)
    assert_same(lambda w, x: layer.apply({"params": {"kernel": w}}, x), w, x)


@pytest.mark.parametrize("size", [2, 3])
def test_a_tie_in_max_pooling_goes_to_the_first_as_it_did(size, exact):
    def pooled(w, x):
        return pool(w * x, True, (1, size, size, 1), (1, 2, 2, 1))

    def first(w, x):
        places = [(w * x)[:, i : i + 5 : 2, j : j + 5 : 2] for i, j in np.ndindex(size, size)]
        return jnp.choose(jnp.stack(places).argmax(0), places, mode="clip")

    x = np.random.default_rng(0).integers(2, size=(2, 7, 7, 3)).astype(float)
    ours, expected, theirs = (
        jax.jit(derivatives(f))(np.ones_like(x), x) for f in (fast(pooled), first, pooled)
    )
    chex.assert_trees_all_close(ours, expected, rtol=1e-7, atol=1e-9)
    # Where windows overlap, XLA's forward mode may break a tie otherwise than its gradient does.
    chex.assert_trees_all_close(ours[1], theirs[1], rtol=1e-7, atol=1e-9)


@pytest.mark.parametrize("axes", [(0, None), (None, 1), (0, 1)])
def test_under_vmap_inside_and_outside_the_gradient(axes, exact):
    w = normal(2, 2, 3, 2, 2) if axes[0] == 0 else normal(2, 3, 2, 2)
    x = normal(1, 2, 4, 3, 2) if axes[1] == 1 else normal(1, 4, 3, 2)
    assert_same(block, w, x, functools.partial(jax.vmap, in_axes=axes))
    inside = (jax.jit(derivatives(jax.vmap(f, axes)))(w, x) for f in (fast(block), block))
    chex.assert_trees_all_close(*inside, rtol=1e-7, atol=1e-9)


def with_jvp(f):
    g = jax.custom_jvp(f)
    g.defjvp(lambda primals, tangents: (f(*primals), 2 * jax.jvp(f, primals, tangents)[1]))
    return g


def with_vjp(f):
    g = jax.custom_vjp(f)
    g.defvjp(lambda *given: (f(*given), given), lambda given, ct: jax.vjp(f, *given)[1](2 * ct))
    return g


NESTINGS = {
    "jit": jax.jit(block),
    "remat": jax.checkpoint(block),
    "scan": lambda w, x: lax.scan(lambda x, _: (block(w, x), None), x, length=2)[0],
    "cond": lambda w, x: lax.cond(x.sum() > -99, block, lambda w, x: x, w, x),
    "vmap": lambda w, x: jax.vmap(block, (None, 0))(w, x[:, None]),
    "custom_jvp": with_jvp(convolve),
    "custom_vjp": with_vjp(lambda w, x: lax.conv(x.transpose(0, 3, 1, 2), w.T, (2, 2), "SAME")),
}


@pytest.mark.parametrize("name", NESTINGS)
def test_nested_calls(name, exact):
    assert_same(NESTINGS[name], normal(2, 2, 2, 2), normal(2, 3, 3, 2))


class Linen(linen.Module):
    @linen.compact
    def __call__(self, x):
        x = linen.max_pool(linen.Conv(2, (3, 3))(x), (2, 2), (2, 2))
        return linen.avg_pool(x, (2, 2)).reshape(len(x), -1)


class NNX(nnx.Module):
    def __init__(self, rngs):
        self.conv = nnx.Conv(4, 2, (3, 3), 2, rngs=rngs)

    def __call__(self, x):
        return nnx.max_pool(self.conv(x), (2, 2)).reshape(len(x), -1)


def equinox(key):
    layers = eqx.nn.Conv2d(4, 2, 3, key=key), eqx.nn.MaxPool2d(2, 2), eqx.nn.AvgPool2d(1)
    return eqx.nn.Sequential([*layers, eqx.nn.Lambda(jnp.ravel)])


BARE = ml.Model(
    lambda key, x: jax.random.normal(key, (3, 3, 4, 2)),
    lambda w, x, key=None: block(w, x).mean((1, 2)),
)
MODELS = {
    "linen": lambda: ml.from_linen(Linen()),
    "nnx": lambda: ml.from_nnx(NNX),
    "equinox": lambda: ml.from_equinox(equinox),
    "bare": lambda: BARE,
}
EXAMPLES = ml.Examples(np.float32(normal(2, 4, 4, 4)), np.arange(2))
EPISODE = ml.Episode(EXAMPLES, EXAMPLES)


@pytest.mark.parametrize("name", MODELS)
@pytest.mark.parametrize("method", [ml.maml, functools.partial(ml.protonet, ways=2)])
def test_a_learner_has_no_slow_operation_on_a_cpu(name, method):
    learner = method(MODELS[name](), ops.cross_entropy)

    def everything(params):
        gradient = jax.grad(lambda params: learner.loss(params, KEY, EPISODE)[0])(params)
        solution, _ = learner.adapt(params, KEY, EXAMPLES)
        return gradient, learner.predict(params, solution, EXAMPLES.x)

    assert not slow_operations(everything, jax.eval_shape(learner.init, KEY, EPISODE))


@pytest.mark.parametrize("platform", ["cuda", "tpu"])
def test_other_devices_get_the_operations_that_were_written(platform):
    def lines(function):
        def total(w, x):
            return jax.vmap(function, (None, 0))(w, x).sum()

        traced = jax.jit(jax.value_and_grad(total, (0, 1))).trace(w, x)
        text = traced.lower(lowering_platforms=(platform,)).as_text()
        assert "dot_general" not in text
        return sorted(
            re.sub(r"%[\w#]+", "", line).strip() for line in text.splitlines() if SLOW.search(line)
        )

    w, x = np.float32(normal(3, 3, 2, 2)), np.float32(normal(3, 2, 4, 4, 2))
    assert lines(fast(block)) == lines(block) != []


@jax.default_matmul_precision("highest")
def test_on_this_machines_own_device():
    w, x = np.float32(normal(2, 3, 3, 2, 2)), np.float32(normal(2, 2, 4, 4, 2))
    given = jax.device_put((w, x), jax.devices()[0])
    results = (jax.jit(jax.vmap(derivatives(f)))(*given) for f in (fast(block), block))
    chex.assert_trees_all_close(*results, rtol=1e-3, atol=1e-5)


def test_what_is_not_covered_runs_as_written():
    def grouped(w, x):
        return lax.conv_general_dilated(x, w, (1,), "SAME", feature_group_count=2)

    w, x = np.float32(normal(2, 1, 3)), np.float32(normal(1, 2, 5))
    np.testing.assert_allclose(jax.jit(fast(grouped))(w, x), grouped(w, x), atol=1e-6)


def test_outside_jit_a_network_may_look_at_values_and_return_anything():
    def looks(w, x):
        return block(w, x).sum() if x.sum() > -99 else 0.0

    w, x = jnp.float32(normal(2, 2, 2, 2)), jnp.float32(normal(2, 3, 3, 2))
    expected = jax.grad(looks)(w, x)
    np.testing.assert_allclose(jax.grad(fast(looks))(w, x), expected, atol=1e-5)
    named = fast(lambda w, x: (block(w, x).sum(), "a name"))
    gradient, name = jax.grad(named, has_aux=True)(w, x)
    np.testing.assert_allclose(gradient, expected, atol=1e-4)
    assert name == "a name"


@pytest.mark.parametrize(("shape", "traced"), [((2, 3), 0), ((2, 3, 3), 1)])
def test_a_network_without_convolutions_is_traced_at_most_once(shape, traced):
    staged = []

    def dense(w, x):
        staged.append(isinstance(x + 1, jax.core.Tracer))
        return (w * x).sum()

    gradient = jax.grad(fast(dense))
    for _ in range(3):
        gradient(1.0, jnp.ones(shape))
    assert sum(staged) == traced


@pytest.mark.parametrize("kind", [AxisType.Auto, AxisType.Explicit])
def test_tasks_may_be_sharded(kind):
    mesh = jax.make_mesh((1,), ("tasks",), (kind,), devices=jax.devices("cpu")[:1])
    tasks = jax.P("tasks")
    w, x = np.float32(normal(2, 2, 2, 2)), np.float32(normal(2, 1, 3, 3, 2))

    def gradient(function):
        each = jax.vmap(function, (None, 0))
        if kind is AxisType.Auto:
            each = jax.shard_map(each, in_specs=(jax.P(), tasks), out_specs=tasks)
        slopes = jax.grad(lambda w, x: each(w, x).sum(), 0 if kind is AxisType.Auto else 1)
        with jax.set_mesh(mesh):
            return jax.jit(slopes)(w, jax.device_put(x, tasks))

    np.testing.assert_allclose(gradient(fast(block)), gradient(block), atol=1e-5)


def test_no_tracer_leaks_and_the_multiplications_are_counted():
    with jax.checking_leaks():
        traced = jax.make_jaxpr(jax.vmap(fast(block), (None, 0)))(
            normal(3, 3, 2, 7), normal(5, 1, 4, 4, 2)
        )
    assert sum(map(convolution.multiplications, traced.eqns)) == 5 * 16 * 9 * 2 * 7


def test_mixed_precision_multiplies_a_later_convolution_in_bfloat16():
    model = ml.Model(None, lambda w, x, key=None: convolve(w, convolve(w, x)))
    w, x = np.float32(normal(3, 3, 8, 8)), np.float32(normal(2, 8, 8, 8))
    narrow = jax.jit(ml.mixed_precision(ml.fast_convolutions(model)).apply)
    text = narrow.lower(w, x).as_text()
    assert len(re.findall(r"dot_general.*xbf16>\) -> tensor<\w+xf32>", text)) == 1
    exact = model.apply(w, x)
    assert 1e-4 < np.linalg.norm(narrow(w, x) - exact) / np.linalg.norm(exact) < 0.01


def test_a_gradient_stores_no_patches():
    w, x = normal(5, 5, 4, 4), normal(2, 9, 9, 4)
    backward = jax.eval_shape(lambda w, x: jax.vjp(fast(convolve), w, x)[1], w, x)
    assert optax.tree.size(backward) == w.size + x.size
