"""Learners by name, with the built-in networks. A saved model stores its recipe."""

import dataclasses
from collections.abc import Sequence

from flax import linen

from metalearn import nets, ops
from metalearn.adapters import from_linen
from metalearn.base import Learner
from metalearn.learners.maml import maml
from metalearn.learners.vmaml import vmaml

__all__ = ["METHODS", "Recipe"]

METHODS = ("maml", "vmaml_wo", "vmaml_info_star", "vmaml_info")
_REGRESSION_LOSSES = {"squared": ops.squared_error, "absolute": ops.absolute_error}


@dataclasses.dataclass(frozen=True, kw_only=True)
class Recipe:
    """All that is needed to build a learner again, as plain values.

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
        adapted: MAML: a regular expression for the weights that the inner loop changes.
        learn_inner_lr: MAML: whether to learn the step sizes.
        latent: VMAML: the size of the latent.
        width: VMAML: the width of the encoder; the generator and classifier have half of it.
        joined_shots: VMAML: join this many examples in the encoder, rather than average them.
        kl_weight: VMAML: β.
        classifier_weight: VMAML: the weight of the latent classifier's loss.
        label_dropout: VMAML: how often training hides the label.
        max_tries: VMAML: the cap on rejection sampling.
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
    inner_lr: float = 0.01
    inner_steps: int = 1
    first_order: bool = False
    adapted: str | None = None
    learn_inner_lr: bool = False
    latent: int = 8
    width: int = 128
    joined_shots: int | None = None
    kl_weight: float = 0.01
    classifier_weight: float = 1.0
    label_dropout: float = 0.2
    max_tries: int = 64

    def __post_init__(self) -> None:
        if self.method not in METHODS:
            raise ValueError(f"Unknown method {self.method!r}. Choose from: {', '.join(METHODS)}")
        if self.loss not in _REGRESSION_LOSSES:
            raise ValueError(f"Unknown loss {self.loss!r}. Choose 'squared' or 'absolute'")
        for name in ("hidden", "channels"):
            sizes = tuple(int(size) for size in getattr(self, name))
            if any(size < 1 for size in sizes):
                raise ValueError(f"{name} must be positive sizes, not {sizes}")
            object.__setattr__(self, name, sizes)

    @property
    def uses_labels(self) -> bool:
        """Whether the learner reads the weak label."""
        return self.method in ("vmaml_info_star", "vmaml_info")

    def build(self) -> Learner:
        """The learner."""
        network: linen.Module
        if self.ways is None:
            network = nets.MLP((*self.hidden, self.outputs), linen.silu)
            loss = _REGRESSION_LOSSES[self.loss]
        else:
            network = nets.ConvNet(self.channels, self.strided, self.features)
            loss = ops.cross_entropy

        if self.method == "maml":
            return maml(
                from_linen(network if self.ways is None else nets.Classifier(network, self.ways)),
                loss,
                self.inner_lr,
                self.inner_steps,
                self.first_order,
                adapted=self.adapted,
                learn_inner_lr=self.learn_inner_lr,
            )

        wide, narrow = (self.width, self.width), (self.width // 2, self.width // 2)
        pointwise = wide if self.ways is None else ()
        classifier = from_linen(nets.MLP((self.width // 2, self.labels)))
        return vmaml(
            from_linen(network),
            loss,
            from_linen(nets.TaskEncoder(self.latent, wide, pointwise, self.joined_shots)),
            from_linen(nets.Generator(narrow)),
            classifier if self.method == "vmaml_info" else None,
            ways=self.ways,
            label_input=self.uses_labels,
            inner_lr=self.inner_lr,
            inner_steps=self.inner_steps,
            first_order=self.first_order,
            kl_weight=self.kl_weight,
            classifier_weight=self.classifier_weight,
            label_dropout=self.label_dropout,
            max_tries=self.max_tries,
        )
