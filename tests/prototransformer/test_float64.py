"""With 64 bits switched on, every model can be scored and trained, in its params' type."""

import jax
import numpy as np
import pytest

from metalearn import data, prototransformer as pt


@pytest.mark.parametrize(
    ("kind", "settings"),
    [
        (pt.KernelSettings, {}),
        (pt.PublishedSettings, {"tuned_layers": 1, "side": "tokens"}),
        (pt.MatchingSettings, {"tuned_layers": 1}),
    ],
)
def test_the_loss_and_its_gradient_are_float64(tiny_roberta, kind, settings):
    question = next(iter(data.generate_course(students=30).questions.values()))
    with jax.enable_x64():
        detector = pt.new_detector(kind(tiny_roberta, layers=2, dtype="float32", **settings))
        sampler = detector.model.episodes([question], shots=2)

        def step(params, key):
            loss = jax.value_and_grad(detector.model.learner.loss, has_aux=True)
            (value, _), grads = loss(params, key, sampler(key))
            return value, grads

        params = jax.tree.map(np.float64, detector.params)
        shapes = jax.eval_shape(step, params, jax.random.key(0))
    assert {leaf.dtype.name for leaf in jax.tree.leaves(shapes)} == {"float64"}
