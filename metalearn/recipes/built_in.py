"""The built-in methods: each learner with its networks.

Each keyword argument here is a setting of `Recipe`, as the plain arguments of the learners' own
functions are.
"""

from collections.abc import Callable
from typing import Annotated, Any

from flax import linen
from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveInt

from metalearn import nets, ops
from metalearn.adapters import from_linen
from metalearn.base import Learner, Model
from metalearn.errors import InputError
from metalearn.learners.baselines import class_means, fine_tune, linear_probe
from metalearn.learners.building.attributes import by_attributes
from metalearn.learners.conditional_process import conditional_process
from metalearn.learners.implicit_maml import implicit_maml
from metalearn.learners.label_gate import label_gate
from metalearn.learners.latent_process import latent_process
from metalearn.learners.leo import leo
from metalearn.learners.maml import maml
from metalearn.learners.maml_plus_plus import maml_plus_plus
from metalearn.learners.platipus import platipus
from metalearn.learners.protonet import protonet
from metalearn.learners.reptile import reptile
from metalearn.learners.ridge import ridge
from metalearn.learners.transductive import transductive
from metalearn.learners.versa import versa
from metalearn.learners.vmaml import vmaml
from metalearn.learners.vmaml_mixture import vmaml_mixture
from metalearn.recipes.recipe import Recipe
from metalearn.recipes.registry import register, registered

_Width = Annotated[int, Field(ge=2)]

_REGION_SCALE = 3.0
"""The generator's scale for region weights, which start at 1 and must be able to change sign."""


def build_leo(
    recipe: Recipe, *, latent: PositiveInt = 8, width: _Width = 128, **rest: Any
) -> Learner:
    """`leo`.

    Args:
        recipe: For the task's network.
        latent: The size of the latent.
        width: The width of the encoder. In regression the decoder has half of it.
        **rest: The settings of `metalearn.leo`.
    """
    regression = recipe.ways is None
    layers = [(width,), (width,), (width, width)] if regression else [(width, width), (width,), ()]
    encoder = from_linen(nets.RelationEncoder(latent, *layers))
    decoder = from_linen(nets.Generator((width // 2,) * 2 if regression else ()))
    return leo(*recipe.network(head=regression), encoder, decoder, ways=recipe.ways, **rest)


def build_versa(recipe: Recipe, *, width: _Width = 128, **rest: Any) -> Learner:
    """`versa`.

    Args:
        recipe: For the task's network.
        width: The width of the generator.
        **rest: The settings of `metalearn.versa`.
    """
    generator = from_linen(nets.Generator((width, width), scale=0.3))
    return versa(*recipe.network(head=False), generator, ways=recipe.ways, **rest)


def build_vmaml(
    recipe: Recipe,
    *,
    latent: PositiveInt = 8,
    width: _Width = 128,
    joined_shots: PositiveInt | None = None,
    skip: NonNegativeFloat = 0.0,
    regions: bool = False,
    components: PositiveInt = 6,
    categories: tuple[NonNegativeInt, ...] | None = None,
    **rest: Any,
) -> Learner:
    """`vmaml_wo`, `vmaml_info_star`, `vmaml_info`, `vmaml_mixture_wo` and `vmaml_mixture`.

    Args:
        recipe: For the task's network, and the length of the weak label.
        latent: The size of the latent.
        width: The width of the encoder. The other small networks have half of it.
        joined_shots: Join this many examples in the encoder, rather than average them.
        skip: The weight of the generator's direct path from the latent.
        regions: Generate the weights of `ops.by_regions`' two-class head, not a whole head.
        components: The mixture's number of Gaussians.
        categories: With `known`, each attribute's entry of the weak label. It adds the named
            hypotheses of `by_attributes`.
        **rest: The settings of `metalearn.vmaml` or `metalearn.vmaml_mixture`. The mixture has a
            critic if `candidates` is given, and above 1.
    """
    ways, half = None if regions else recipe.ways, width // 2
    is_mixture = recipe.method.startswith("vmaml_mixture")

    def encoder(width: int, **more: Any) -> nets.TaskEncoder:
        pointwise = () if ways else (width, width)
        return nets.TaskEncoder(latent, (width, width), pointwise, **more)

    scale = _REGION_SCALE if regions else nets.Generator.scale
    generator = nets.Generator((half, half), scale, gated=is_mixture and bool(ways), skip=skip)
    modules: list[linen.Module]
    if is_mixture:
        prior = encoder(width, joined_shots=joined_shots, components=components)
        modules = [prior, encoder(half), generator]
        if (recipe.candidates or 1) > 1:
            modules.append(nets.MLP((half, half, 1), linen.silu))
    else:
        modules = [encoder(width, joined_shots=joined_shots), generator]
        if recipe.method == "vmaml_info":
            modules.append(nets.MLP((half, recipe.labels)))

    model, loss = recipe.network(head=recipe.ways is None)
    learner: Callable[..., Learner] = vmaml_mixture if is_mixture else vmaml

    def build(model: Model) -> Learner:
        parts = map(from_linen, modules)
        return learner(model, loss, *parts, ways=ways, label_input=recipe.uses_labels, **rest)

    built = ops.by_regions(build, model) if regions else build(model)
    if categories is None:
        return built
    if (recipe.ways, recipe.known) != (2, len(categories)):
        raise InputError(f"{len(categories)} categories need ways=2 and known={len(categories)}")
    rejects = recipe.method in ("vmaml_info", "vmaml_mixture")
    return by_attributes(built, categories, recipe.labels, label_input=rejects)


def build_conditional_process(recipe: Recipe, *, width: _Width = 128) -> Learner:
    """`cnp`.

    Args:
        recipe: For the task's network.
        width: The width of the encoder.
    """
    return conditional_process(*recipe.network(), from_linen(nets.MLP((width,) * 3, linen.silu)))


def build_latent_process(
    recipe: Recipe, *, latent: PositiveInt = 8, width: _Width = 128, **rest: Any
) -> Learner:
    """`lnp` and `lnp_info`.

    Args:
        recipe: For the task's network.
        latent: The size of the latent.
        width: The width of the encoder.
        **rest: The settings of `metalearn.latent_process`.
    """
    encoder = from_linen(nets.TaskEncoder(latent, (width, width), (width, width)))
    return latent_process(*recipe.network(), encoder, label_input=recipe.uses_labels, **rest)


def _label_gate(recipe: Recipe, **rest: Any) -> Learner:
    model, loss = recipe.network(head=False)
    is_ridge = recipe.method == "ridge_info"
    return ops.by_regions(lambda head: label_gate(head, loss, **rest), model, ridge=is_ridge)


def _whole(learner: Callable[..., Learner]) -> Callable[..., Learner]:
    """The builder of a `learner` that takes the task's whole network, and no other."""
    return lambda recipe, **rest: learner(*recipe.network(), **rest)


def _on_features(learner: Callable[..., Learner]) -> Callable[..., Learner]:
    """The builder of a `learner` that makes its own head, and takes no other network."""
    return lambda recipe, **rest: learner(*recipe.network(head=False), ways=recipe.ways, **rest)


_LABEL = {"label_dropout"}
_MIXTURE = {"components"}
_REJECTION = {"classifier_weight", "max_tries", "parallel_tries"}

register("maml", _whole(maml), learner=maml)
register("maml_plus_plus", _whole(maml_plus_plus), learner=maml_plus_plus)
register("platipus", _whole(platipus), learner=platipus)
register("leo", build_leo, learner=leo)
register("versa", build_versa, learner=versa, only="classification")
register("protonet", _on_features(protonet), learner=protonet, only="classification")
register("ridge", _on_features(ridge), learner=ridge)
register("vmaml_wo", build_vmaml, learner=vmaml, without=_MIXTURE | _REJECTION | _LABEL)
register(
    "vmaml_info_star", build_vmaml, learner=vmaml, without=_MIXTURE | _REJECTION, uses_labels=True
)
register("vmaml_info", build_vmaml, learner=vmaml, without=_MIXTURE, uses_labels=True)
register("vmaml_mixture_wo", build_vmaml, learner=vmaml_mixture, without=_LABEL)
register("vmaml_mixture", build_vmaml, learner=vmaml_mixture, uses_labels=True)
register("protonet_info", _label_gate, learner=label_gate, only="classification", uses_labels=True)
register("ridge_info", _label_gate, learner=label_gate, only="classification", uses_labels=True)
register("reptile", _whole(reptile), learner=reptile)
register("imaml", _whole(implicit_maml), learner=implicit_maml)
register("cnp", build_conditional_process, only="regression")
register("lnp", build_latent_process, learner=latent_process, without=_LABEL, only="regression")
register(
    "lnp_info", build_latent_process, learner=latent_process, only="regression", uses_labels=True
)
register("class_means", _on_features(class_means), learner=class_means, only="classification")
register("linear_probe", _on_features(linear_probe), learner=linear_probe, only="classification")
register("fine_tune", _on_features(fine_tune), learner=fine_tune, only="classification")
register("transductive", _on_features(transductive), learner=transductive, only="classification")

METHODS = registered()
"""The built-in names that `Recipe` takes as its `method`."""
