"""Methods side by side."""

from collections.abc import Mapping, Sequence

from matplotlib.figure import Figure

from metalearn.metrics import Estimate


def comparison_figure(
    rows: Mapping[str, Mapping[str, Estimate]],
    columns: Mapping[str, str],
    paper: Mapping[str, Sequence[float]],
) -> Figure:
    """A panel for each metric, with a dot and an interval for each method.

    Args:
        rows: Each method's metrics.
        columns: The metrics to draw, with their titles.
        paper: For some methods, published figures for the first few columns.
    """
    figure = Figure(figsize=(1.5 + 2.8 * len(columns), 1.2 + 0.3 * len(rows)), layout="constrained")
    axes = figure.subplots(1, len(columns), sharey=True, squeeze=False)[0]
    for i, (axis, (column, title)) in enumerate(zip(axes, columns.items(), strict=True)):
        ours = [(y, *row[column]) for y, row in enumerate(rows.values()) if column in row]
        theirs = [(paper[m][i], y) for y, m in enumerate(rows) if i < len(paper.get(m, ()))]
        if ours:
            y, means, intervals = zip(*ours, strict=True)
            axis.errorbar(means, y, xerr=intervals, fmt="o", color="#0072b2", label="measured")
        if theirs:
            axis.plot(
                *zip(*theirs, strict=True),
                "x",
                color="#d55e00",
                label="the paper's, on its own data",
            )
        axis.set_title(title, fontsize=10)
        axis.grid(axis="y", color="#e5e5e5")
        axis.spines[["top", "right"]].set_visible(False)
    axes[0].set_yticks(range(len(rows)), list(rows))
    axes[0].invert_yaxis()
    legend = axes[0].get_legend_handles_labels()
    figure.legend(*legend, loc="outside lower center", ncols=2, frameon=False)
    return figure
