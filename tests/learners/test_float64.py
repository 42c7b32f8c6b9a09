import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from jax.extend import core

import metalearn as ml
from metalearn import Episode, Examples, InputError, Model, Recipe, ops

KEY = jax.random.key(0)
IMAGES = {"ways": 2, "channels": (2,), "strided": True}


def types(jaxpr):
    inner = (kind for each in core.subjaxprs(jaxpr) for kind in types(each))
    return {*inner, *(str(v.aval.dtype) for each in jaxpr.eqns for v in each.outvars)}


@jax.enable_x64()
@pytest.mark.parametrize(
    ("method", "settings"),
    [("imaml", {}), ("vmaml_info", {}), ("maml_plus_plus", IMAGES), ("ridge_info", IMAGES)],
)
def test_nothing_is_rounded_to_float32_and_mixed_types_work_too(method, settings):
    learner = Recipe(method=method, **settings).build()
    x = np.ones((2, 2, 2, 1) if settings else (2, 1))
    examples = Examples(x, np.arange(2) if settings else x)
    task = Episode(examples, examples, np.eye(3)[0])
    jax.eval_shape(lambda: learner.loss(learner.init(KEY, task), KEY, task))

    wide, narrow = ml.in_float64(learner), task._replace(side=np.float32(task.side))
    params = jax.eval_shape(wide.init, KEY, narrow)
    assert "float32" not in types(jax.make_jaxpr(wide.loss)(params, KEY, narrow).jaxpr)


@jax.enable_x64()
def test_a_run_trains_resumes_and_loads_beyond_float32s_precision(tmp_path):
    constant = Model(lambda key, x: {"w": jnp.float32(1)}, lambda p, x, key=None: p["w"] + x)
    learner = ml.in_float64(ml.maml(constant, ops.squared_error, inner_lr=0.1))

    def task(key):
        return Episode(
            Examples(jnp.zeros(1), jnp.zeros(1)), Examples(jnp.zeros(1), jnp.full(1, 2.0))
        )

    options = {"batch_size": 1, "workdir": tmp_path, "progress": False}
    for steps in (1, 2):
        ml.train(learner, task, optax.sgd(1e-10), steps=steps, **options)
    w = ml.load(tmp_path, learner).params["model"]["w"]
    assert float(w) - 1 == pytest.approx(2 * 1.92e-10, rel=1e-5)


def test_without_jaxs_mode_it_is_refused():
    with pytest.raises(InputError, match="JAX_ENABLE_X64=1"):
        ml.in_float64(Recipe(method="maml").build())
