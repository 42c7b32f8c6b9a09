"""The built-in methods: each learner with its networks."""

import inspect
from collections.abc import Callable
from typing import Any

from flax import linen

from metalearn import nets, ops
from metalearn.adapters import from_linen
from metalearn.base import Learner, Loss, Model
from metalearn.learners.conditional_process import conditional_process
from metalearn.learners.implicit_maml import implicit_maml
from metalearn.learners.label_gate import label_gate
from metalearn.learners.latent_process import latent_process
from metalearn.learners.leo import leo
from metalearn.learners.maml import maml
from metalearn.learners.platipus import platipus
from metalearn.learners.protonet import protonet
from metalearn.learners.reptile import reptile
from metalearn.learners.ridge import ridge
from metalearn.learners.versa import versa
from metalearn.learners.vmaml import vmaml
from metalearn.learners.vmaml_mixture import vmaml_mixture
from metalearn.recipes.recipe import Recipe
from metalearn.recipes.registry import register, registered

_REGION_SCALE = 3.0
"""The generator's scale for region weights, which start at 1 and must be able to change sign.

On held-out training attributes of CelebA, 1 to 30 did alike.
"""


def _fields(recipe: Recipe, *names: str) -> dict[str, Any]:
    return {name: getattr(recipe, name) for name in names}


def _options(recipe: Recipe, *names: str) -> dict[str, Any]:
    """The settings of a differentiated inner loop, and those of `names`."""
    return _fields(recipe, "inner_lr", "inner_steps", "first_order", "remat", *names)


def _encoder(recipe: Recipe, width: int | None = None, **options: Any) -> Model:
    hidden = (width or recipe.width,) * 2
    pointwise = hidden if recipe.ways is None or recipe.by_regions else ()
    return from_linen(nets.TaskEncoder(recipe.latent, hidden, pointwise, **options))


def _generator(recipe: Recipe, **options: Any) -> Model:
    if recipe.by_regions:
        options["scale"] = _REGION_SCALE
    return from_linen(nets.Generator((recipe.width // 2, recipe.width // 2), **options))


def _maml(recipe: Recipe) -> Learner:
    return maml(*recipe.network(), **_options(recipe, "adapted", "learn_inner_lr", "test_steps"))


def _platipus(recipe: Recipe) -> Learner:
    return platipus(*recipe.network(), **_options(recipe, "adapted", "kl_weight"))


def _leo(recipe: Recipe) -> Learner:
    regression, width = recipe.ways is None, recipe.width
    layers = [(width,), (width,), (width, width)] if regression else [(width, width), (width,), ()]
    encoder = nets.RelationEncoder(recipe.latent, *layers)
    return leo(
        *recipe.network(head=regression),
        from_linen(encoder),
        _generator(recipe) if regression else from_linen(nets.Generator(())),
        **_options(recipe, "ways", "kl_weight", "latent_lr", "latent_steps"),
    )


def _versa(recipe: Recipe) -> Learner:
    assert recipe.ways is not None
    generator = from_linen(nets.Generator((recipe.width, recipe.width), scale=0.3))
    return versa(*recipe.network(head=False), generator, ways=recipe.ways)


def _protonet(recipe: Recipe) -> Learner:
    assert recipe.ways is not None
    return protonet(*recipe.network(head=False), ways=recipe.ways)


def _ridge(recipe: Recipe) -> Learner:
    return ridge(*recipe.network(head=False), ways=recipe.ways)


def _label_gate(recipe: Recipe) -> Learner:
    model, loss = recipe.network(head=False)
    return ops.by_regions(
        lambda weighing: label_gate(weighing, loss, label_dropout=recipe.label_dropout),
        model,
        ridge=recipe.method == "ridge_info",
    )


def _generating(recipe: Recipe, build: Callable[[Model, Loss, int | None], Learner]) -> Learner:
    """`build(model, loss, ways)` for the weights that the recipe has a VMAML generate."""
    model, loss = recipe.network(head=recipe.ways is None)
    if recipe.by_regions:
        return ops.by_regions(lambda weighing: build(weighing, loss, None), model)
    return build(model, loss, recipe.ways)


def _vmaml(recipe: Recipe) -> Learner:
    classifier = from_linen(nets.MLP((recipe.width // 2, recipe.labels)))

    def build(model: Model, loss: Loss, ways: int | None) -> Learner:
        return vmaml(
            model,
            loss,
            _encoder(recipe, joined_shots=recipe.joined_shots),
            _generator(recipe, skip=recipe.skip),
            classifier if recipe.method == "vmaml_info" else None,
            ways=ways,
            label_input=recipe.uses_labels,
            **_options(recipe, "kl_weight", "classifier_weight", "label_dropout", "max_tries"),
        )

    return _generating(recipe, build)


def _vmaml_mixture(recipe: Recipe) -> Learner:
    critic = from_linen(nets.MLP((recipe.width // 2, recipe.width // 2, 1), linen.silu))

    def build(model: Model, loss: Loss, ways: int | None) -> Learner:
        return vmaml_mixture(
            model,
            loss,
            _encoder(recipe, joined_shots=recipe.joined_shots, components=recipe.components),
            _encoder(recipe, recipe.width // 2),
            _generator(recipe, gated=ways is not None, skip=recipe.skip),
            critic if recipe.candidates > 1 else None,
            ways=ways,
            label_input=recipe.uses_labels,
            **_options(recipe, "kl_weight", "label_dropout", "candidates", "sharpness"),
        )

    return _generating(recipe, build)


def _reptile(recipe: Recipe) -> Learner:
    return reptile(*recipe.network(), **_fields(recipe, "inner_lr", "inner_steps"))


def _implicit_maml(recipe: Recipe) -> Learner:
    settings = _fields(recipe, "inner_lr", "inner_steps", "proximity")
    return implicit_maml(*recipe.network(), **settings)


def _conditional_process(recipe: Recipe) -> Learner:
    encoder = nets.MLP((recipe.width,) * 3, linen.silu)
    return conditional_process(*recipe.network(), from_linen(encoder))


def _latent_process(recipe: Recipe) -> Learner:
    settings = _fields(recipe, "kl_weight", "label_dropout")
    encoder = _encoder(recipe)
    return latent_process(*recipe.network(), encoder, label_input=recipe.uses_labels, **settings)


def _add(name: str, learner: Callable[..., Learner], build: Callable, **traits: Any) -> None:
    """Registers a method with the defaults of its `learner`'s own function."""
    own = inspect.signature(learner).parameters
    defaults = {k: own[k].default for k in ("inner_lr", "inner_steps", "kl_weight") if k in own}
    register(name, build, defaults=defaults, **traits)


_add("maml", maml, _maml)
_add("platipus", platipus, _platipus)
_add("leo", leo, _leo)
_add("versa", versa, _versa, only="classification")
_add("protonet", protonet, _protonet, only="classification")
_add("ridge", ridge, _ridge)
_add("vmaml_wo", vmaml, _vmaml)
_add("vmaml_info_star", vmaml, _vmaml, uses_labels=True)
_add("vmaml_info", vmaml, _vmaml, uses_labels=True)
_add("vmaml_mixture_wo", vmaml_mixture, _vmaml_mixture)
_add("vmaml_mixture", vmaml_mixture, _vmaml_mixture, uses_labels=True)
_add("protonet_info", label_gate, _label_gate, only="classification", uses_labels=True)
_add("ridge_info", label_gate, _label_gate, only="classification", uses_labels=True)
_add("reptile", reptile, _reptile)
_add("imaml", implicit_maml, _implicit_maml)
_add("cnp", conditional_process, _conditional_process, only="regression")
_add("lnp", latent_process, _latent_process, only="regression")
_add("lnp_info", latent_process, _latent_process, only="regression", uses_labels=True)

METHODS = registered()
"""The built-in names that `Recipe` takes as its `method`."""
