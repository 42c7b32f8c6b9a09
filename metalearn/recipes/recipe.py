"""All that is needed to build a learner, and the network that suits its task."""

import dataclasses
import json
from collections.abc import Mapping, Sequence
from typing import Any

from flax import linen

from metalearn import nets, ops
from metalearn.adapters import from_linen
from metalearn.base import Learner, Loss, Model
from metalearn.errors import InputError, as_input_error
from metalearn.recipes.registry import find_method
from metalearn.wrappers import mixed_precision, stacked

_REGRESSION_LOSSES = {"squared": ops.squared_error, "absolute": ops.absolute_error}


@dataclasses.dataclass(frozen=True, kw_only=True)
class Recipe:
    """All that is needed to build a learner again, as plain values.

    `inner_lr`, `inner_steps` and `kl_weight` default to those of the method's own function. They
    are filled in at once, so `dataclasses.replace` with another method keeps them.

    Attributes:
        method: One of `METHODS`, or a name that was given to `register`.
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
        regions: VMAML: generate the weights of `ops.by_regions`' two-class head, not a whole head.
        backbone: Images: a name for `nets.pretrained_backbone`, in place of the `ConvNet`. The
            learner's inputs are then that backbone's outputs, with `stop=-tuned_layers or None`.
        tuned_layers: With a backbone: how many of its top layers are part of the learner.
        grid: With a backbone: as in `nets.RegionFeatures`.
        mirror: With a backbone: as in `nets.RegionFeatures`.
        test_steps: MAML: the inner steps of `adapt`, if they are not training's.
        proximity: Implicit MAML: λ, which holds a solution near the initial weights.
        options: A registered method's own settings, as values that JSON can hold.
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
    regions: bool = False
    backbone: str | None = None
    tuned_layers: int = 0
    grid: int | None = None
    mirror: bool = False
    test_steps: int | None = None
    proximity: float = 2.0
    options: Mapping[str, Any] = dataclasses.field(default_factory=dict, hash=False)

    def __post_init__(self) -> None:
        method = find_method(self.method)
        task = "regression" if self.ways is None else "classification"
        if method.only not in (None, task):
            raise InputError(f"{self.method} is for {method.only}: it cannot do {task}")
        with as_input_error("options must be values that JSON can hold", TypeError):
            object.__setattr__(self, "options", json.loads(json.dumps(dict(self.options or {}))))
        if self.by_regions and self.ways != 2:
            raise InputError(f"{self.method} weighs regions, so ways must be 2, not {self.ways}")
        if self.backbone and self.ways is None:
            raise InputError("A backbone is for images, so it needs ways")
        if self.tuned_layers < 0 or (self.tuned_layers and not self.backbone):
            raise InputError("tuned_layers counts the top layers of a backbone, so it needs one")
        if self.loss not in _REGRESSION_LOSSES:
            raise InputError(f"Unknown loss {self.loss!r}. Choose 'squared' or 'absolute'")
        if self.dtype not in ("float32", "bfloat16"):
            raise InputError(f"Unknown dtype {self.dtype!r}. Choose 'float32' or 'bfloat16'")
        if self.sharpness != 1 and self.candidates < 2:
            raise InputError("sharpness acts through the critic, so it needs candidates above 1")
        for name in ("hidden", "channels"):
            sizes = tuple(int(size) for size in getattr(self, name))
            if not sizes or min(sizes) < 1:
                raise InputError(f"{name} must be one or more positive sizes, not {sizes}")
            object.__setattr__(self, name, sizes)
        for name, value in method.defaults.items():
            if getattr(self, name) is None:
                object.__setattr__(self, name, value)

    @property
    def uses_labels(self) -> bool:
        """Whether the learner reads the weak label."""
        return find_method(self.method).uses_labels

    @property
    def by_regions(self) -> bool:
        """Whether the learner chooses weights for regions, as in `ops.by_regions`."""
        always = self.method in ("protonet_info", "ridge_info")
        return always or (self.regions and self.method.startswith("vmaml"))

    def build(self) -> Learner:
        """The learner."""
        return find_method(self.method).build(self)

    def network(self, *, head: bool = True) -> tuple[Model, Loss]:
        """The task's network and its loss. Without `head`, the network stops at its features."""
        if self.ways is None:
            sizes = (*self.hidden, self.outputs) if head else self.hidden
            model = from_linen(nets.MLP(sizes, linen.silu, not head))
            loss: Loss = _REGRESSION_LOSSES[self.loss]
        else:
            model, loss = _image_model(self, self.ways if head else None), ops.cross_entropy
        return (model if self.dtype == "float32" else mixed_precision(model, self.dtype)), loss


def _image_model(recipe: Recipe, ways: int | None) -> Model:
    """The features of an image, or with `ways` its logits."""
    features: linen.Module
    if recipe.backbone:
        width = recipe.features or nets.RegionFeatures.features
        features = nets.RegionFeatures(width, recipe.grid, recipe.mirror)
    else:
        features = nets.ConvNet(recipe.channels, recipe.strided, recipe.features)
    top = from_linen(features if ways is None else nets.Classifier(features, ways))
    if recipe.backbone and recipe.tuned_layers:
        tuned = nets.pretrained_backbone(recipe.backbone, start=-recipe.tuned_layers)
        return stacked(backbone=tuned, top=top)
    return top
