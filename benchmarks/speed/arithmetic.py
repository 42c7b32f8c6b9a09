"""The floating-point operations in a workload's matrix products, done in the textbook way."""

import itertools

from .workloads import CHANNELS, HIDDEN, PICTURES, SIZES

_WIDTH, _LAYERS = 768, 12


def step_flops(workload: str) -> int:
    """For one training step.

    A gradient takes three products a layer and a gradient of a gradient nine. The first layer's
    input needs no gradient, so it takes two and four.
    """
    tasks, shots, queries, image, ways = SIZES[workload]
    if image:
        side, _, depth = image
        widths = enumerate(itertools.pairwise((depth, *CHANNELS)))
        first, *rest = (2 * (side >> i) ** 2 * 9 * a * b for i, (a, b) in widths)
        tasks *= ways
    else:
        first, *rest = (2 * a * b for a, b in itertools.pairwise((1, *HIDDEN, 1)))
    once, twice = 2 * first + 3 * sum(rest), 4 * first + 9 * sum(rest)
    adapts_all = workload in ("sinusoid", "omniglot")
    return tasks * (shots * (twice if adapts_all else once) + queries * once)


def dinov2_flops() -> int:
    """For DINOv2-small on the pictures."""
    count, side, *_ = PICTURES
    n, width = (side // 14) ** 2 + 1, 384
    return count * (_LAYERS * (24 * n * width**2 + 4 * n**2 * width) + 2 * n * 3 * 14**2 * width)


def roberta_flops(texts: list[list[list[int]]]) -> int:
    """For the windows of each text, without padding."""
    lengths = [len(window) for text in texts for window in text]
    return _LAYERS * sum(24 * n * _WIDTH**2 + 4 * n**2 * _WIDTH for n in lengths)
