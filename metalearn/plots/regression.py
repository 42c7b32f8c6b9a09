"""Sampled functions over the region of true solutions: the VMAML paper's Figure 3."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from metalearn.data.regression.functions import FAMILIES, RegressionTasks

_COLOURS = ("#0072b2", "#d55e00", "#7b3294")
_DRAWN = 25


def regression_figure(
    tasks: RegressionTasks, unlabelled: np.ndarray, steered: np.ndarray | None = None
) -> Figure:
    """Draws the most ambiguous tasks, which are chosen by their ground truth alone.

    Args:
        tasks: The tasks and their solutions.
        unlabelled: Samples without a label [tasks, samples, points].
        steered: Samples for each label [tasks, 3, samples, points]. They add a row for the true
            label, and a row in which one support set is steered to each family.
    """
    rows = 1 if steered is None else 3
    figure = Figure(figsize=(10, 2.3 * rows + 0.4), layout="constrained")
    axes = figure.subplots(rows, len(FAMILIES), sharex=True, squeeze=False)
    spread = tasks.solutions.std(1).mean(1)

    def draw(axis: Axes, task: int, samples: np.ndarray, truth: np.ndarray, colour: str) -> None:
        region = tasks.grid, truth.min(0), truth.max(0)
        axis.fill_between(*region, color="#bfe3c6", linewidth=0, label="functions that fit")
        axis.plot(tasks.grid, samples[:_DRAWN].T, color=colour, linewidth=0.7, alpha=0.6)
        axis.plot(tasks.x[task], tasks.y[task], "ko", mec="white", label="support points")
        axis.spines[["top", "right"]].set_visible(False)

    for family, name in enumerate(FAMILIES):
        task = np.lexsort((spread, tasks.fits[:, family], tasks.family == family))[-1]
        draw(axes[0, family], task, unlabelled[task], tasks.solutions[task], "#555555")
        axes[0, family].set_title(f"Task {'ABC'[family]}, no label", loc="left")
        if steered is None:
            continue
        axes[1, family].sharey(axes[0, family])
        draw(axes[1, family], task, steered[task, family], tasks.solutions[task], _COLOURS[family])
        axes[1, family].set_title(f"Task {'ABC'[family]}, true label: {name}", loc="left")

        task = np.lexsort((spread, tasks.fits.sum(1)))[-1]
        axes[2, family].sharey(axes[2, 0])
        truth = tasks.family_solutions[task, family]
        draw(axes[2, family], task, steered[task, family], truth, _COLOURS[family])
        axes[2, family].set_title(f"Task D, steered to: {name}", loc="left")

    axes[0, 0].lines[0].set_label("sampled solutions")
    legend = axes[0, 0].get_legend_handles_labels()
    figure.legend(*legend, loc="outside lower center", ncols=3, frameon=False)
    return figure
