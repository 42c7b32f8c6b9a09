"""PyTorch's training steps: sampling, the meta-gradient and Adam."""

from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import Tensor, func, nn

from . import arithmetic, peer_gradients
from .peer_gradients import Gradient
from .peer_problems import Batch, Weights, from_flax, loss, network, sampler, to_flax
from .worker import Job
from .workloads import INNER_LR, INNER_STEPS, OUTER_LR


def eager(job: Job, gradient: str) -> None:
    """The function `gradient` of `peer_gradients`, with the fused Adam."""
    weights = _weights(job)
    _train(job, _with_adam(weights, getattr(peer_gradients, gradient)(weights)))


def autocast(job: Job, gradient: str) -> None:
    """`eager`, with its products in bfloat16."""
    # Its cache of cast weights would outlive their updates.
    with torch.autocast(torch.get_default_device().type, torch.bfloat16, cache_enabled=False):
        eager(job, gradient)


def compiled_tasks(job: Job) -> None:
    """One task's meta-gradient under `torch.compile`, in a loop over the tasks."""
    weights = _weights(job)
    detached = {name: w.detach() for name, w in weights.items()}
    one = torch.compile(func.grad_and_value(peer_gradients.task_loss), fullgraph=True)

    def gradient(batch: Batch) -> tuple[Tensor, Sequence[Tensor]]:
        parts, values = zip(*(one(detached, *t) for t in zip(*batch, strict=True)), strict=True)
        return sum(values) / len(parts), [sum(p[n] for p in parts) / len(parts) for n in weights]

    _train(job, _with_adam(weights, gradient))


def compiled(job: Job, gradient: str) -> None:
    """The meta-gradient and Adam as one graph under `torch.compile`, with its C++ wrapper."""
    weights = {name: w.detach() for name, w in _weights(job).items()}
    function = getattr(peer_gradients, gradient)(weights)
    moments = [(w, torch.zeros_like(w), torch.zeros_like(w)) for w in weights.values()]
    count = torch.zeros(())

    def step(batch: Batch) -> tuple[Tensor, Sequence[Tensor]]:
        value, gradients = function(batch)
        count.add_(1)
        for (weight, mean, square), g in zip(moments, gradients, strict=True):
            mean.lerp_(g, 0.1)
            square.lerp_(g * g, 0.001)
            scale = (square / (1 - 0.999**count)).sqrt() + 1e-8
            weight.sub_(OUTER_LR * mean / (1 - 0.9**count) / scale)
        return value, gradients

    graph = torch.compile(step, fullgraph=True, options={"cpp_wrapper": True})
    _train(job, lambda batch: graph(tuple(part.contiguous() for part in batch)))


def adapt(job: Job, compiled: bool = False) -> None:
    """The inner loop alone, on the case's tasks: by autograd, or compiled from `torch.func`."""
    weights = {name: w.detach() for name, w in _weights(job).items()}
    x, y, *_ = map(torch.tensor, job.arrays("batch").values())

    def by_autograd(weights: Weights, x: Tensor, y: Tensor) -> Weights:
        copies = peer_gradients.for_each_task(weights, len(x))
        copies = {name: w.clone().requires_grad_() for name, w in copies.items()}
        leaves = list(copies.values())
        for _ in range(INNER_STEPS):
            gradients = torch.autograd.grad(peer_gradients.total_loss(copies, x, y), leaves)
            with torch.no_grad():
                torch._foreach_sub_(leaves, gradients, alpha=INNER_LR)
        return copies

    def one_task(weights: Weights, x: Tensor, y: Tensor) -> Weights:
        for _ in range(INNER_STEPS):
            gradient = func.grad(lambda w: loss(network(w, x), y))(weights)
            weights = {name: w - INNER_LR * gradient[name] for name, w in weights.items()}
        return weights

    inner_loop: Callable[[Weights, Tensor, Tensor], Weights] = by_autograd
    if compiled:
        every_task = func.vmap(one_task, (None, 0, 0))
        inner_loop = torch.compile(every_task, fullgraph=True, options={"cpp_wrapper": True})
    job.start()
    job.check(
        weights=np.concatenate([to_flax(w).ravel() for w in inner_loop(weights, x, y).values()])
    )
    while True:
        job.lap()
        inner_loop(weights, x, y)


def _weights(job: Job) -> Weights:
    return {name: nn.Parameter(from_flax(array)) for name, array in job.arrays("weights").items()}


def _with_adam(weights: Weights, gradient: Gradient) -> Gradient:
    optimizer = torch.optim.Adam(weights.values(), OUTER_LR, fused=True)

    def step(batch: Batch) -> tuple[Tensor, Sequence[Tensor]]:
        value, gradients = gradient(batch)
        for weight, g in zip(weights.values(), gradients, strict=True):
            # The fused optimiser needs a gradient to be laid out as its weight is.
            weight.grad = g if g.stride() == weight.stride() else torch.empty_like(weight).copy_(g)
        optimizer.step()
        return value, gradients

    return step


def _train(job: Job, step: Callable[[Batch], tuple[Tensor, Sequence[Tensor]]]) -> None:
    """Checks the first step on the case's batch, and then steps for ever."""
    sample = sampler(job.workload)
    case = (torch.tensor(array) for array in job.arrays("batch").values())
    batch = tuple(part if part.is_floating_point() else part.long() for part in case)
    job.notes |= {"flops": arithmetic.step_flops(job.workload), "torch": torch.__version__}
    job.start()
    value, gradients = step(batch)
    flat = np.concatenate([to_flax(g).ravel() for g in gradients])
    job.check(loss=to_flax(value), gradient=flat)
    while True:
        job.lap()
        step(sample())
