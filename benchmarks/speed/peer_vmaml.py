"""VMAML's loss in PyTorch, written for a batch of tasks whose support is sorted by class."""

import torch
from torch import Tensor
from torch.nn import functional

from .peer_problems import Weights, dense, network
from .workloads import FEATURES, HEAD_LR, KL_WEIGHT, SIZES, TRIES


def mean_loss(
    weights: Weights, x: Tensor, y: Tensor, query_x: Tensor, query_y: Tensor, label: Tensor
) -> Tensor:
    """For images [tasks, n, h, w, c], their classes [tasks, n] and `label` [tasks, labels]."""
    tasks, shots = y.shape
    features = _features(weights, torch.cat([x, query_x], 1).flatten(0, 1)).unflatten(
        0, (tasks, -1)
    )
    support, query = features[:, :shots], features[:, shots:]
    mean, scale = _posterior(weights, support, label)
    z = mean + scale * _accepted_noise(weights, mean, scale, label)
    kernel, bias = _adapted_head(weights, z, support, y)
    query_loss = functional.cross_entropy(torch.baddbmm(bias, query, kernel).mT, query_y)
    kl = ((mean.square() + scale.square() - 1) / 2 - scale.log()).sum() / tasks
    unfiltered = mean + scale * torch.randn_like(mean)
    return (
        query_loss
        + KL_WEIGHT * kl
        + functional.cross_entropy(_classify(weights, unfiltered), label)
    )


def _features(weights: Weights, images: Tensor) -> Tensor:
    x = dense(weights, "Dense_0", network(weights, images))
    scale, bias = weights["LayerNorm_0/scale"], weights["LayerNorm_0/bias"]
    return functional.layer_norm(x, (FEATURES,), scale, bias, 1e-6)


def _posterior(weights: Weights, support: Tensor, label: Tensor) -> tuple[Tensor, Tensor]:
    """Each class's mean and scale [tasks, ways, latent]."""
    joined = support.reshape(len(support), SIZES["vmaml"].ways, -1)
    state = dense(weights, "encoder/Dense_0", joined)
    state = state + (label @ weights["encoder/label_embedding"])[:, None]
    state = dense(weights, "encoder/MLP_0/Dense_0", functional.silu(state))
    mean, raw = dense(weights, "encoder/MLP_0/head", functional.silu(state)).chunk(2, -1)
    return mean, functional.softplus(raw - 1) + 1e-4


def _classify(weights: Weights, z: Tensor) -> Tensor:
    """[..., labels] for `z` [..., ways, latent]."""
    hidden = dense(weights, "classifier/Dense_0", z.flatten(-2)).relu()
    return dense(weights, "classifier/head", hidden)


@torch.no_grad()
def _accepted_noise(weights: Weights, mean: Tensor, scale: Tensor, label: Tensor) -> Tensor:
    """The first draw that the classifier accepts, or else the best. All are judged at once."""
    noise = torch.randn(TRIES, *mean.shape)
    logits = _classify(weights, mean + scale * noise)
    margin = (logits * label).sum(2) - logits.masked_fill(label > 0, -torch.inf).amax(2)
    return noise[margin.clamp(max=0).argmax(0), torch.arange(len(mean))]


def _adapted_head(weights: Weights, z: Tensor, support: Tensor, y: Tensor) -> tuple[Tensor, Tensor]:
    """The kernel [tasks, features, ways] and the bias [tasks, 1, ways] after one step.

    The step's gradient is written out, which spares autograd a second derivative.
    """
    for layer in ("Dense_0", "Dense_1"):
        z = functional.silu(dense(weights, f"generator/MLP_0/{layer}", z))
    bias, kernel = (0.1 * dense(weights, "generator/MLP_0/head", z)).mT.split([1, FEATURES], 1)
    chances = torch.baddbmm(bias, support, kernel).softmax(2)
    errors = (chances - functional.one_hot(y, chances.shape[2])) * (HEAD_LR / y.shape[1])
    return kernel - support.mT @ errors, bias - errors.sum(1, keepdim=True)
