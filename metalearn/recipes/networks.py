"""The network that suits a recipe's task. Each keyword argument here is a setting of `Recipe`."""

from collections.abc import Callable, Mapping
from typing import Any, Literal

from flax import linen
from jax import Array
from pydantic import NonNegativeInt, PositiveFloat, PositiveInt

from metalearn import nets, ops
from metalearn._rewriting.exchange import Exchanged
from metalearn.adapters import from_linen
from metalearn.base import Loss, Model
from metalearn.errors import InputError
from metalearn.lora import low_rank
from metalearn.nets.regions import RegionsAndWhole
from metalearn.recipes.settings import Sizes
from metalearn.wrappers import stacked


def task(
    *,
    ways: PositiveInt | None = None,
    labels: NonNegativeInt = 3,
    known: PositiveInt | None = None,
    tune_features: bool = False,
    adapt_features: bool = False,
    head_scale: PositiveFloat = 1.0,
    symmetric: bool = False,
    cosine: bool = False,
    dtype: Literal["float32", "bfloat16", "float64"] = "float32",
) -> None:
    """The settings of every recipe.

    Args:
        ways: The classes of an image task. None is regression, from [n, in] to [n, outputs].
        labels: The length of the weak label.
        known: Makes the network `Features` with this many probes, which `train_features` trains
            first. The method's own network is then only a head on their outputs.
        tune_features: Whether meta-training changes those features too.
        adapt_features: Whether they are part of the method's own network, so that its inner loop
            changes them as well. For `fine_tune` they always are.
        head_scale: What multiplies such features under a head that starts at zero. It then learns
            at the square of this times `inner_lr`, which trained features need to be small.
        symmetric: Whether those features are averaged with the mirror image's.
        cosine: Whether their probes are cosines, and they all have one length.
        dtype: That of the task network's matrix products, after its first layer. float64 is
            that of the whole learner, as in `in_float64`.
    """


def perceptron(
    head: bool | None,
    *,
    hidden: Sizes = (40, 40),
    outputs: PositiveInt = 1,
    loss: Literal["squared", "absolute"] = "squared",
) -> tuple[Model, Loss]:
    """The network for regression, which a recipe has without `ways`.

    Args:
        head: Whether it ends in the outputs, and not in its last hidden layer.
        hidden: The hidden layers of the task's network.
        outputs: The width of the targets.
        loss: The error to minimise.
    """
    model = from_linen(nets.MLP((*hidden, outputs) if head else hidden, linen.silu, not head))
    return model, ops.squared_error if loss == "squared" else ops.absolute_error


def convolutional(
    head: int | None,
    *,
    architecture: Literal["convnet", "conv4", "conv4_residual", "resnet12"] = "convnet",
    channels: Sizes = (64, 64, 64, 64),
    strided: bool = False,
    features: PositiveInt | None = None,
    statistics: Literal["running", "support", "transductive"] | None = None,
) -> tuple[Model, Loss]:
    """The network for images, which a recipe has with `ways` and no `backbone`.

    Args:
        head: The number of logits, or None to stop at the features.
        architecture: `nets.ConvNet`, which has layer norm, or `nets.Conv4` or `nets.ResNet12`,
            which have BatchNorm.
        channels: The widths of the blocks. For resnet12 they are 64,160,320,640 unless given.
        strided: Whether the blocks halve the image by stride rather than by max pooling.
        features: The width of the features, or None for the flattened last block.
        statistics: BatchNorm's in meta-training, as in `metalearn.batch_norm`. None is "support"
            for a method with inner steps, and else "running". Features of `known` keep their own.
    """
    return _with_head(_blocks(architecture, channels, strided, features), head), ops.cross_entropy


def pretrained(
    head: int | None,
    *,
    backbone: str | None = None,
    tuned_layers: NonNegativeInt = 0,
    rank: PositiveInt | None = None,
    features: PositiveInt | None = None,
    grid: NonNegativeInt | None = None,
    mirror: bool = False,
) -> tuple[Model, Loss]:
    """The network over a backbone, whose inputs are the outputs of the backbone's frozen layers.

    Those are `nets.pretrained_backbone(backbone, stop=-tuned_layers or None)`.

    Args:
        head: The number of logits, or None to stop at the features.
        backbone: DINOv2, ViT or a ResNet, by hub name or folder, in place of the blocks.
        tuned_layers: How many of the backbone's top layers are part of the learner.
        rank: Tune them by `low_rank` with this rank, so that the params hold only its factors.
        features: The width of a region's features, or None for that of `nets.RegionFeatures`.
        grid: The backbone's patches are averaged down to this many along a side. With 0 there is
            only the class token.
        mirror: Whether to average each of the backbone's regions with its mirror image.
    """
    assert backbone is not None
    regions = nets.RegionFeatures(features or nets.RegionFeatures.features, grid, mirror)
    model = _with_head(regions, head)
    if tuned_layers:
        layers = nets.pretrained_backbone(backbone, start=-tuned_layers)
        model = stacked(
            backbone=low_rank(layers, layers.init(), rank) if rank else layers, top=model
        )
    return model, ops.cross_entropy


def feature_body(recipe: Any) -> Model:
    """What a `recipe` with `known` learns first."""
    if not recipe.backbone:
        sizes = recipe.channels, recipe.strided, recipe.features
        return from_linen(_blocks(recipe.architecture, *sizes, both=True))
    width = recipe.features or nets.RegionFeatures.features
    regions = nets.RegionFeatures(width, recipe.grid, recipe.mirror)
    return from_linen(RegionsAndWhole(regions, 4 * width))


def on_features(recipe: Any, head: int | None) -> Model:
    """The features [n, regions, channels] among the outputs of `Features`, or `head` logits."""
    channels = (recipe.features or nets.RegionFeatures.features) if recipe.backbone else 1
    return _with_head(_Regions(recipe.known, channels), head)


def over_body(body: Model, head: int | None, scale: float) -> Model:
    """`body`, whose outputs are [n, features], alone or under `head` logits that start at zero."""
    if head is None:
        return body
    dense = from_linen(linen.Dense(head, kernel_init=linen.initializers.zeros))
    scaled = Model(dense.init, lambda params, x, key=None: dense.apply(params, scale * x))
    init, apply = stacked(body=body, head=scaled)
    return Model(init, Exchanged(apply))  # As its parts are, and `batch_norm` needs.


def completed(method: str, given: Mapping[str, Any]) -> dict[str, Any]:
    """The `given` settings, with the defaults that depend on other settings."""
    sizes = {"channels": nets.ResNet12.channels} if given.get("architecture") == "resnet12" else {}
    tuned = {"adapt_features": True} if method == "fine_tune" and given.get("known") else {}
    return {**sizes, **given, **tuned}


def has_batch_norm(recipe: Any) -> bool:
    return recipe.architecture != "convnet"


def statistics(recipe: Any) -> str:
    """The mode of `batch_norm` for a `recipe` that has it."""
    return recipe.statistics or ("support" if "inner_steps" in recipe.stored() else "running")


def check(recipe: Any) -> None:
    """Refuses settings that would have no effect beside the others."""
    if not recipe.known and (recipe.adapt_features or recipe.cosine):
        raise InputError("adapt_features and cosine are about the features of known")
    if recipe.head_scale != 1 and not recipe.adapt_features:
        raise InputError("head_scale is about a head over adapt_features")
    if recipe.adapt_features and (recipe.tune_features or recipe.stored().get("categories")):
        raise InputError("With adapt_features there can be no tune_features or categories")
    if recipe.statistics and (recipe.known or not has_batch_norm(recipe)):
        raise InputError(
            "statistics is for an architecture with BatchNorm that learns from episodes"
        )
    if recipe.rank and not recipe.tuned_layers:
        raise InputError("rank is about the backbone's tuned_layers, and there are none")
    if recipe.strided and has_batch_norm(recipe):
        raise InputError(f"strided is for convnet, and {recipe.architecture} pools")


def _blocks(
    architecture: str, channels: Sizes, strided: bool, features: int | None, *, both: bool = False
) -> linen.Module:
    if architecture == "convnet":
        return nets.ConvNet(channels, strided, features, both)
    is_resnet, residual = architecture == "resnet12", architecture == "conv4_residual"
    blocks = nets.ResNet12(channels) if is_resnet else nets.Conv4(channels, residual)
    return blocks if features is None else _Projected(blocks, features, both)


class _Projected(linen.Module):
    """A last, normalised layer, as `nets.ConvNet` has."""

    blocks: linen.Module
    features: int
    both: bool

    @linen.compact
    def __call__(self, x: Array) -> Any:
        x = self.blocks(x)
        features = linen.LayerNorm()(linen.Dense(self.features)(x))
        return (x, features) if self.both else features


class _Regions(linen.Module):
    known: int
    channels: int

    def __call__(self, x: Array) -> Array:
        return x[:, : -self.known].reshape(len(x), -1, self.channels)


Network = Callable[..., tuple[Model, Loss]]

NEEDS: dict[Network, str] = {
    perceptron: "regression, without ways",
    convolutional: "images, with ways and no backbone",
    pretrained: "images, with ways and a backbone",
}


def chosen(ways: object, backbone: object) -> Network:
    if ways is None:
        return perceptron
    return pretrained if backbone else convolutional


def _with_head(features: linen.Module, ways: int | None) -> Model:
    return from_linen(features if ways is None else nets.Classifier(features, ways))
