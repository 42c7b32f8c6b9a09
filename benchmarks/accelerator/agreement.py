"""Prints how far float32 gradients on JAX's device are from the CPU's, and fails if too far."""

import functools
import sys
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from flax import linen

from metalearn import Episode, Examples, Learner, Recipe, data
from metalearn.nets.pretrained.roberta import Roberta, RobertaConfig
from metalearn.nets.pretrained.vit import VisionTransformer, VitConfig
from metalearn.prototransformer.kernel.features import DEPTHS, TRAITS, Features
from metalearn.prototransformer.kernel.head import Context, kernel_head
from metalearn.prototransformer.kernel.patterns import VIEWS

TOLERANCE = 2e-3
"""In full precision. It allows for a few ReLUs and pooling windows that rounding switches."""
LOOSER = {"Implicit MAML, regression": 2e-2}
"""Its linear solve magnifies rounding: on a CPU, a change of 1e-7 in the params gives 1e-2."""


class Case(NamedTuple):
    """`loss(params) -> []`, and how its params are made."""

    init: Callable[[], Any]
    loss: Callable[[Any], jax.Array]


def learner_case(learner: Learner, episode: Episode) -> Case:
    episode = jax.device_get(episode)
    return Case(
        lambda: learner.init(jax.random.key(0), episode),
        lambda params: learner.loss(params, jax.random.key(0), episode)[0],
    )


def regression(method: str) -> Case:
    episode = jax.jit(data.function_episodes())(jax.random.key(0))
    return learner_case(Recipe(method=method).build(), episode)


def faces(method: str, **settings: Any) -> Case:
    images = data.draw_faces(1000, image_size=24)
    sampler = data.attribute_episodes(images, "train", queries=5, new_attributes=False)
    labels = len(images.category_names)
    recipe = Recipe(method=method, ways=2, labels=labels, channels=(16, 16), **settings)
    return learner_case(recipe.build(), jax.jit(sampler)(jax.random.key(0)))


def kernel() -> Case:
    random = np.random.default_rng(0)

    def examples() -> Examples:
        views = random.standard_normal((20, len(VIEWS) + len(DEPTHS), 8), np.float32) / 3
        return Examples(Features(views, random.random((20, 16)) < 0.5), jnp.arange(20) % 2)

    traits = random.standard_normal((16, TRAITS), np.float32)
    context = Context(np.zeros((), np.int32), traits, random.random(4, np.float32))
    return learner_case(kernel_head(pattern_kernels=2), Episode(examples(), examples(), context))


def network_case(network: linen.Module, *inputs: np.ndarray) -> Case:
    return Case(
        lambda: network.init(jax.random.key(0), *inputs),
        lambda params: jnp.sin(jnp.asarray(network.apply(params, *inputs))).mean(),
    )


def roberta() -> Case:
    config = RobertaConfig(512, width=128, layers=2, heads=2, hidden=256, dropout=0.0)
    return network_case(Roberta(config), np.arange(512), *np.divmod(np.arange(512), 100))


def dinov2() -> Case:
    images = np.random.default_rng(0).random((4, 56, 56, 3), np.float32)
    return network_case(VisionTransformer(VitConfig(layers=2)), images)


CASES: dict[str, Callable[[], Case]] = {
    "MAML, regression": functools.partial(regression, "maml"),
    "Implicit MAML, regression": functools.partial(regression, "imaml"),
    "Mixture VMAML, regression": functools.partial(regression, "vmaml_mixture"),
    "MAML, pooled convolutions": functools.partial(faces, "maml"),
    "VMAML, strided convolutions": functools.partial(faces, "vmaml_info", strided=True),
    "The ridge head": functools.partial(faces, "ridge"),
    "The kernel head": kernel,
    "RoBERTa": roberta,
    "DINOv2": dinov2,
}


def distances(case: Case) -> tuple[float, float]:
    """From the CPU's gradient: in full precision, and in the device's default."""
    noise = np.random.default_rng(0)
    # Weights that start at zero would hide parts of the gradient.
    params = jax.device_get(jax.jit(case.init)())
    params = jax.tree.map(lambda p: np.float32(p + noise.normal(0, 0.02, p.shape)), params)
    gradient = jax.jit(jax.grad(case.loss))

    def on(device: jax.Device, precision: str) -> Any:
        with jax.default_device(device), jax.default_matmul_precision(precision):
            return jax.device_get(gradient(params))

    expected = on(jax.devices("cpu")[0], "highest")
    full, default = (
        float(optax.tree.norm(optax.tree.sub(found, expected)) / optax.tree.norm(expected))
        for found in (on(jax.devices()[0], precision) for precision in ("highest", "default"))
    )
    return full, default


def main(only: str = "") -> None:
    print("| Case | Full precision | The device's default |\n| --- | ---: | ---: |")
    results = {name: distances(build()) for name, build in CASES.items() if only in name}
    for name, (full, default) in results.items():
        print(f"| {name} | {full:.0e} | {default:.0e} |")
    if wrong := [n for n, (full, _) in results.items() if not full <= LOOSER.get(n, TOLERANCE)]:
        sys.exit(f"Too far from the CPU: {', '.join(wrong)}")


if __name__ == "__main__":
    main(*sys.argv[1:])
