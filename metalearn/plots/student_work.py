"""The map of a class's submissions, and a submission with its lines highlighted."""

from collections.abc import Mapping

import numpy as np
from matplotlib.figure import Figure
from numpy.typing import ArrayLike

_MAX_LINES, _MAX_COLUMNS = 60, 100


def map_figure(panels: Mapping[str, tuple[ArrayLike, ArrayLike]], label: str) -> Figure:
    """A panel of embeddings for each title, in its own first two principal components.

    Args:
        panels: By title, points [n, features] and a value [n] for each.
        label: What the values are, for the colour bar.
    """
    from sklearn.utils.extmath import randomized_svd

    columns = min(len(panels), 3)
    rows = -(-len(panels) // columns)
    figure = Figure(figsize=(3.6 * columns + 1, 3.4 * rows), layout="constrained")
    values = np.concatenate([np.asarray(value, float) for _, value in panels.values()])
    for index, (title, (points, value)) in enumerate(panels.items(), 1):
        centred = np.asarray(points) - np.mean(np.asarray(points), 0)
        axes, spreads, _ = randomized_svd(centred, 2, random_state=0)
        x, y = np.pad(axes * spreads, ((0, 0), (0, 2 - len(spreads)))).T
        panel = figure.add_subplot(rows, columns, index, xticks=[], yticks=[])
        dots = panel.scatter(x, y, 16, value, vmin=values.min(), vmax=values.max(), alpha=0.8)
        panel.set_title(title, parse_math=False)
    figure.colorbar(dots, ax=figure.axes, label=label, shrink=0.8)
    return figure


def highlight_figure(title: str, text: str, scores: ArrayLike) -> Figure:
    """Up to 60 lines of `text` around the highest of its `scores` [lines], shaded by them."""
    shades = np.asarray(scores, float) / (np.max(scores) or 1)
    start = max(min(int(shades.argmax()) - _MAX_LINES // 2, len(shades) - _MAX_LINES), 0)
    lines = text.expandtabs(4).split("\n")[start : start + _MAX_LINES]
    figure = Figure(figsize=(8, 0.7 + 0.22 * len(lines)), layout="constrained")
    panel = figure.add_subplot(xlim=(0, 1), ylim=(len(lines) - 0.5, -0.5))
    panel.set_axis_off()
    panel.set_title(title[:_MAX_COLUMNS], loc="left", fontsize=10, parse_math=False)
    for row, line in enumerate(lines):
        panel.axhspan(row - 0.5, row + 0.5, color="orange", alpha=0.7 * shades[start + row], lw=0)
        shown = f"{start + row + 1:>3}  {line.rstrip()[:_MAX_COLUMNS]}"
        panel.text(0, row, shown, family="monospace", size=8, va="center", parse_math=False)
    return figure
