"""Ways to take a meta-gradient in PyTorch. Each maps weights to `batch -> (loss, gradients)`."""

import functools
from collections.abc import Callable, Sequence

import torch
from torch import Tensor, func, nn

from . import peer_vmaml
from .peer_problems import Batch, Weights, loss, network
from .workloads import INNER_LR, SIZES

Gradient = Callable[[Batch], tuple[Tensor, Sequence[Tensor]]]


def task_loss(weights: Weights, x: Tensor, y: Tensor, query_x: Tensor, query_y: Tensor) -> Tensor:
    """MAML's loss on one task, by `torch.func`."""
    gradient = func.grad(lambda w: loss(network(w, x), y))(weights)
    adapted = {name: w - INNER_LR * gradient[name] for name, w in weights.items()}
    return loss(network(adapted, query_x), query_y)


def vmap(weights: Weights) -> Gradient:
    """MAML by `torch.func`, on all tasks at once."""
    detached = {name: w.detach() for name, w in weights.items()}

    def mean_loss(weights: Weights, batch: Batch) -> Tensor:
        return func.vmap(task_loss, (None, 0, 0, 0, 0))(weights, *batch).mean()

    def gradient(batch: Batch) -> tuple[Tensor, Sequence[Tensor]]:
        gradients, value = func.grad_and_value(mean_loss)(detached, batch)
        return value, list(gradients.values())

    return gradient


def for_each_task(weights: Weights, tasks: int) -> Weights:
    """The MLP's weights as [tasks, in, out], and its biases as [tasks, 1, out]."""
    return {name: w.expand(tasks, *(1, *w.shape)[-2:]) for name, w in weights.items()}


def total_loss(copies: Weights, x: Tensor, y: Tensor) -> Tensor:
    """The sum of the tasks' losses, for the MLP of `for_each_task` and `x` [tasks, n, 1]."""
    for layer in ("Dense_0", "Dense_1", "head"):
        x = torch.baddbmm(copies[f"{layer}/bias"], x, copies[f"{layer}/kernel"])
        x = x if layer == "head" else x.relu()
    return loss(x, y) * len(x)


def batched(weights: Weights) -> Gradient:
    """MAML on the MLP by autograd, with a copy of the weights for each task."""

    def gradient(batch: Batch) -> tuple[Tensor, Sequence[Tensor]]:
        x, y, query_x, query_y = batch
        copies = for_each_task(weights, len(x))
        value = total_loss(_descend(copies, total_loss(copies, x, y)), query_x, query_y) / len(x)
        return value, torch.autograd.grad(value, list(weights.values()))

    return gradient


def loop(weights: Weights) -> Gradient:
    """MAML by autograd, a task at a time."""

    def one(x: Tensor, y: Tensor, query_x: Tensor, query_y: Tensor) -> Tensor:
        return loss(network(_descend(weights, loss(network(weights, x), y)), query_x), query_y)

    return functools.partial(_task_by_task, one, list(weights.values()))


def higher(weights: Weights) -> Gradient:
    """MAML as in the examples of the `higher` library."""
    from higher import innerloop_ctx

    module = _Module(weights)
    inner = torch.optim.SGD(module.parameters(), INNER_LR)

    def one(x: Tensor, y: Tensor, query_x: Tensor, query_y: Tensor) -> Tensor:
        with innerloop_ctx(module, inner, copy_initial_weights=False) as (model, optimizer):
            optimizer.step(loss(model(x), y))
            return loss(model(query_x), query_y)

    return functools.partial(_task_by_task, one, list(weights.values()))


def torchopt(weights: Weights) -> Gradient:
    """MAML as in the examples of TorchOpt."""
    from torchopt import MetaSGD, extract_state_dict, recover_state_dict

    module = _Module(weights)
    inner, start = MetaSGD(module, INNER_LR), extract_state_dict(module, by="reference")

    def one(x: Tensor, y: Tensor, query_x: Tensor, query_y: Tensor) -> Tensor:
        recover_state_dict(module, start)
        inner.step(loss(module(x), y))
        return loss(module(query_x), query_y)

    return functools.partial(_task_by_task, one, list(weights.values()))


def protonet(weights: Weights, embed: Callable[[Weights, Tensor], Tensor] = network) -> Gradient:
    """A prototypical network on one task, whose support is sorted by class."""

    def gradient(batch: Batch) -> tuple[Tensor, Sequence[Tensor]]:
        (x,), _, (query_x,), (query_y,) = batch
        features = embed(weights, torch.cat([x, query_x]))
        prototypes = features[: len(x)].unflatten(0, (SIZES["protonet"].ways, -1)).mean(1)
        distances = (features[len(x) :, None] - prototypes).square().sum(2)
        value = loss(-distances / weights["log_temperature"].exp(), query_y)
        return value, torch.autograd.grad(value, list(weights.values()))

    return gradient


def compiled_protonet(weights: Weights) -> Gradient:
    """`protonet` with its network under `torch.compile`."""
    return protonet(weights, torch.compile(network, fullgraph=True, dynamic=False))


def vmaml(weights: Weights) -> Gradient:
    """VMAML on all tasks at once."""

    def gradient(batch: Batch) -> tuple[Tensor, Sequence[Tensor]]:
        value = peer_vmaml.mean_loss(weights, *batch)
        return value, torch.autograd.grad(value, list(weights.values()))

    return gradient


def vmaml_loop(
    weights: Weights, mean_loss: Callable[..., Tensor] = peer_vmaml.mean_loss
) -> Gradient:
    """VMAML a task at a time."""

    def one(*task: Tensor) -> Tensor:
        return mean_loss(weights, *(part[None] for part in task))

    return functools.partial(_task_by_task, one, list(weights.values()))


def compiled_vmaml(weights: Weights) -> Gradient:
    """`vmaml_loop` with each task's loss under `torch.compile`."""
    return vmaml_loop(weights, torch.compile(peer_vmaml.mean_loss, fullgraph=True, dynamic=False))


class _Module(nn.Module):
    def __init__(self, weights: Weights) -> None:
        super().__init__()
        self.names = list(weights)
        for name, weight in weights.items():
            self.register_parameter(name, weight)

    def forward(self, x: Tensor) -> Tensor:
        return network({name: getattr(self, name) for name in self.names}, x)


def _descend(weights: Weights, value: Tensor) -> Weights:
    gradients = torch.autograd.grad(value, list(weights.values()), create_graph=True)
    pairs = zip(weights.items(), gradients, strict=True)
    return {name: w.sub(g, alpha=INNER_LR) for (name, w), g in pairs}


def _task_by_task(
    one: Callable[..., Tensor], leaves: list[Tensor], batch: Batch
) -> tuple[Tensor, Sequence[Tensor]]:
    total = torch.zeros(())
    for leaf in leaves:
        leaf.grad = None
    for task in zip(*batch, strict=True):
        value = one(*task) / len(batch[0])
        value.backward()
        total += value.detach()
    return total, [leaf.grad for leaf in leaves]
