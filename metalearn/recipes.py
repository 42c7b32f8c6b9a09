"""Learners by name, with the built-in networks. A saved model stores its recipe."""

import dataclasses
import inspect
from collections.abc import Callable, Sequence
from typing import Any

from flax import linen

from metalearn import nets, ops
from metalearn.adapters import from_linen
from metalearn.base import Learner, Loss, Model
from metalearn.learners.leo import leo
from metalearn.learners.maml import maml
from metalearn.learners.platipus import platipus
from metalearn.learners.protonet import protonet
from metalearn.learners.ridge import ridge
from metalearn.learners.versa import versa
from metalearn.learners.vmaml import vmaml
from metalearn.learners.vmaml_mixture import vmaml_mixture
from metalearn.wrappers import mixed_precision

_REGRESSION_LOSSES = {"squared": ops.squared_error, "absolute": ops.absolute_error}


@dataclasses.dataclass(frozen=True, kw_only=True)
class Recipe:
    """All that is needed to build a learner again, as plain values.

    `inner_lr`, `inner_steps` and `kl_weight` default to those of the method's own function. They
    are filled in at once, so `dataclasses.replace` with another method keeps them.

    Attributes:
        method: One of `METHODS`.
        ways: The classes of an image task. None is regression, from [n, in] to [n, outputs].
        labels: The length of the weak label.
        hidden: Regression: the hidden layers of the network.
        outputs: Regression: the width of the targets.
        loss: Regression: "squared" or "absolute" error.
        channels: Images: the blocks of `nets.ConvNet`.
        strided: Images: whether they halve by stride rather than by pooling.
        features: Images: the width of the features, or None for the flattened last block.
        inner_lr: The size of an inner gradient step.
        inner_steps: The number of inner steps.
        first_order: Whether to drop second derivatives.
        remat: Whether the meta-gradient recomputes each inner step rather than storing it.
        dtype: "float32" or "bfloat16", in which the task's network computes.
        adapted: MAML and PLATIPUS: a regular expression for the weights to adapt.
        learn_inner_lr: MAML: whether to learn the step sizes.
        latent: The size of the latent.
        width: The width of the encoder. Most other small networks have half of it.
        joined_shots: VMAML: join this many examples in the encoder, rather than average them.
        kl_weight: β, the weight of the KL term.
        classifier_weight: VMAML: the weight of the latent classifier's loss.
        label_dropout: VMAML: how often training hides the label.
        max_tries: VMAML: the cap on rejection sampling.
        components: Mixture VMAML: the number of Gaussians.
        candidates: Mixture VMAML: above 1, a critic chooses among this many draws.
        sharpness: Mixture VMAML: above 1, the critic favours draws that fit the support set more.
        skip: VMAML: the weight of the generator's direct path from the latent.
        latent_lr: LEO: the first size of a step in the latent space.
        latent_steps: LEO: the number of steps in the latent space.
    """

    method: str
    ways: int | None = None
    labels: int = 3
    hidden: Sequence[int] = (40, 40)
    outputs: int = 1
    loss: str = "squared"
    channels: Sequence[int] = (64, 64, 64, 64)
    strided: bool = False
    features: int | None = None
    inner_lr: float | None = None
    inner_steps: int | None = None
    first_order: bool = False
    remat: bool = False
    dtype: str = "float32"
    adapted: str | None = None
    learn_inner_lr: bool = False
    latent: int = 8
    width: int = 128
    joined_shots: int | None = None
    kl_weight: float | None = None
    classifier_weight: float = 1.0
    label_dropout: float = 0.2
    max_tries: int = 64
    components: int = 6
    candidates: int = 1
    sharpness: float = 1.0
    skip: float = 0.0
    latent_lr: float = 0.03
    latent_steps: int = 5

    def __post_init__(self) -> None:
        if self.method not in METHODS:
            raise ValueError(f"Unknown method {self.method!r}. Choose from: {', '.join(METHODS)}")
        if self.ways is None and self.method in ("protonet", "versa"):
            raise ValueError(f"{self.method} is for classification: it cannot do regression")
        if self.loss not in _REGRESSION_LOSSES:
            raise ValueError(f"Unknown loss {self.loss!r}. Choose 'squared' or 'absolute'")
        if self.dtype not in ("float32", "bfloat16"):
            raise ValueError(f"Unknown dtype {self.dtype!r}. Choose 'float32' or 'bfloat16'")
        if self.sharpness != 1 and self.candidates < 2:
            raise ValueError("sharpness acts through the critic, so it needs candidates above 1")
        for name in ("hidden", "channels"):
            sizes = tuple(int(size) for size in getattr(self, name))
            if not sizes or min(sizes) < 1:
                raise ValueError(f"{name} must be one or more positive sizes, not {sizes}")
            object.__setattr__(self, name, sizes)
        own = inspect.signature(_METHODS[self.method][0]).parameters
        for name in ("inner_lr", "inner_steps", "kl_weight"):
            if getattr(self, name) is None and name in own:
                object.__setattr__(self, name, own[name].default)

    @property
    def uses_labels(self) -> bool:
        """Whether the learner reads the weak label."""
        return self.method in ("vmaml_info_star", "vmaml_info", "vmaml_mixture")

    def build(self) -> Learner:
        """The learner."""
        return _METHODS[self.method][1](self)


def _parts(recipe: Recipe, *, head: bool) -> tuple[Model, Loss]:
    """The network and its loss. Without `head`, the network stops at its features."""
    if recipe.ways is None:
        sizes = (*recipe.hidden, recipe.outputs) if head else recipe.hidden
        model = from_linen(nets.MLP(sizes, linen.silu, not head))
        loss: Loss = _REGRESSION_LOSSES[recipe.loss]
    else:
        features = nets.ConvNet(recipe.channels, recipe.strided, recipe.features)
        model = from_linen(nets.Classifier(features, recipe.ways) if head else features)
        loss = ops.cross_entropy
    return (model if recipe.dtype == "float32" else mixed_precision(model, recipe.dtype)), loss


def _options(recipe: Recipe, *names: str) -> dict[str, Any]:
    shared = "inner_lr", "inner_steps", "first_order", "remat"
    return {name: getattr(recipe, name) for name in (*shared, *names)}


def _encoder(recipe: Recipe, width: int | None = None, **options: Any) -> Model:
    hidden = (width or recipe.width,) * 2
    pointwise = hidden if recipe.ways is None else ()
    return from_linen(nets.TaskEncoder(recipe.latent, hidden, pointwise, **options))


def _generator(recipe: Recipe, **options: Any) -> Model:
    return from_linen(nets.Generator((recipe.width // 2, recipe.width // 2), **options))


def _maml(recipe: Recipe) -> Learner:
    return maml(*_parts(recipe, head=True), **_options(recipe, "adapted", "learn_inner_lr"))


def _platipus(recipe: Recipe) -> Learner:
    return platipus(*_parts(recipe, head=True), **_options(recipe, "adapted", "kl_weight"))


def _leo(recipe: Recipe) -> Learner:
    regression, width = recipe.ways is None, recipe.width
    layers = [(width,), (width,), (width, width)] if regression else [(width, width), (width,), ()]
    encoder = nets.RelationEncoder(recipe.latent, *layers)
    return leo(
        *_parts(recipe, head=regression),
        from_linen(encoder),
        _generator(recipe) if regression else from_linen(nets.Generator(())),
        **_options(recipe, "ways", "kl_weight", "latent_lr", "latent_steps"),
    )


def _versa(recipe: Recipe) -> Learner:
    assert recipe.ways is not None
    generator = from_linen(nets.Generator((recipe.width, recipe.width), scale=0.3))
    return versa(*_parts(recipe, head=False), generator, ways=recipe.ways)


def _protonet(recipe: Recipe) -> Learner:
    assert recipe.ways is not None
    return protonet(*_parts(recipe, head=False), ways=recipe.ways)


def _ridge(recipe: Recipe) -> Learner:
    return ridge(*_parts(recipe, head=False), ways=recipe.ways)


def _vmaml(recipe: Recipe) -> Learner:
    classifier = from_linen(nets.MLP((recipe.width // 2, recipe.labels)))
    return vmaml(
        *_parts(recipe, head=recipe.ways is None),
        _encoder(recipe, joined_shots=recipe.joined_shots),
        _generator(recipe, skip=recipe.skip),
        classifier if recipe.method == "vmaml_info" else None,
        label_input=recipe.uses_labels,
        **_options(recipe, "ways", "kl_weight", "classifier_weight", "label_dropout", "max_tries"),
    )


def _vmaml_mixture(recipe: Recipe) -> Learner:
    critic = from_linen(nets.MLP((recipe.width // 2, recipe.width // 2, 1), linen.silu))
    return vmaml_mixture(
        *_parts(recipe, head=recipe.ways is None),
        _encoder(recipe, joined_shots=recipe.joined_shots, components=recipe.components),
        _encoder(recipe, recipe.width // 2),
        _generator(recipe, gated=recipe.ways is not None, skip=recipe.skip),
        critic if recipe.candidates > 1 else None,
        label_input=recipe.uses_labels,
        **_options(recipe, "ways", "kl_weight", "label_dropout", "candidates", "sharpness"),
    )


_METHODS: dict[str, tuple[Callable[..., Learner], Callable[[Recipe], Learner]]] = {
    "maml": (maml, _maml),
    "platipus": (platipus, _platipus),
    "leo": (leo, _leo),
    "versa": (versa, _versa),
    "protonet": (protonet, _protonet),
    "ridge": (ridge, _ridge),
    "vmaml_wo": (vmaml, _vmaml),
    "vmaml_info_star": (vmaml, _vmaml),
    "vmaml_info": (vmaml, _vmaml),
    "vmaml_mixture_wo": (vmaml_mixture, _vmaml_mixture),
    "vmaml_mixture": (vmaml_mixture, _vmaml_mixture),
}
METHODS = tuple(_METHODS)
"""The names that `Recipe` takes as its `method`."""
