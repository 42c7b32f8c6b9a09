"""The results as a Markdown table and as a plot."""

from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

from .workloads import WORKLOADS

Results = dict[str, dict[str, dict[str, Any]]]
"""The figures of each form of each workload."""

_COLUMNS = (
    "Workload",
    "Form",
    "Median, ms",
    "Quartiles",
    "Ratio",
    "Compile, s",
    "Peak, MB",
    "Share",
    "Difference",
)


def table(results: Results) -> str:
    """A row for each form. "Ratio" is its time over that of the workload's first form."""
    rates = _product_rates(results)
    rows = [_COLUMNS, ("---",) * 2 + ("---:",) * (len(_COLUMNS) - 2)]
    for name, forms in results.items():
        first = next(iter(forms.values()))
        for label, form in forms.items():
            rate = rates.get(form.get("dtype", WORKLOADS[name].dtype))
            share = rate and form.get("flops", 0) / form["median_s"] / rate
            rows.append(
                (
                    WORKLOADS[name].title if form is first else "",
                    label,
                    _milliseconds(form["median_s"]),
                    f"{_milliseconds(form['q1_s'])}–{_milliseconds(form['q3_s'])}",
                    f"{form['median_s'] / first['median_s']:.2f}",
                    f"{form['compile_s']:.1f}" if "compile_s" in form else "",
                    f"{form['peak_bytes'] / 1e6:,.0f}",
                    f"{share:.1%}" if share else "",
                    f"{form['error']:.0e}" if "error" in form else "",
                )
            )
    lines = [f"| {' | '.join(row)} |" for row in rows]
    if rates:
        speeds = ", ".join(f"{rate / 1e9:.0f} GFLOP/s in {dtype}" for dtype, rate in rates.items())
        lines += ["", f"Shares are of the fastest matrix product: {speeds}."]
    return "\n".join(lines) + "\n"


def plot(results: Results, machine: str, path: Path) -> None:
    """Bars with quartiles for the workloads that have peers or, if none has, for all."""
    compared = [n for n in results if WORKLOADS[n].case and WORKLOADS[n].forms[-1].is_peer]
    names = compared or list(results)
    heights = [len(results[name]) + 0.5 for name in names]
    figure = Figure((8, 0.6 + sum(0.45 + 0.24 * h for h in heights)), layout="constrained")
    panels = figure.subplots(len(names), squeeze=False, height_ratios=heights)[:, 0]
    for name, axes in zip(names, panels, strict=True):
        peers = {form.name for form in WORKLOADS[name].forms if form.is_peer}
        first = next(iter(results[name].values()))["median_s"]
        for label, form in results[name].items():
            low, median, high = (form[key] / first for key in ("q1_s", "median_s", "q3_s"))
            colour = "#b0b0b0" if label in peers else "#1f6fb4"
            axes.barh(label, median, xerr=[[median - low], [high - median]], color=colour)
            text = f"  {_milliseconds(form['median_s'])} ms, {median:.3g}×"
            axes.text(high, label, text, va="center", fontsize=9)
        axes.set_title(WORKLOADS[name].title, loc="left", fontsize=11, fontweight="bold")
        axes.set(xticks=[], xlim=(0, 1.25 * axes.get_xlim()[1]))
        axes.invert_yaxis()
        axes.spines[["top", "right", "bottom"]].set_visible(False)
    figure.supxlabel(f"Median time with quartiles; shorter is faster.\n{machine}", fontsize=9)
    figure.savefig(path, dpi=110)


def _product_rates(results: Results) -> dict[str, float]:
    """For each type, that of the fastest turn, which was disturbed the least."""
    rates: dict[str, float] = {}
    for form in results.get("matmul", {}).values():
        rate = form["flops"] / min(form["turns_s"])
        rates[form["dtype"]] = max(rates.get(form["dtype"], 0), rate)
    return rates


def _milliseconds(seconds: float) -> str:
    return f"{1000 * seconds:,.0f}" if seconds >= 0.1 else f"{1000 * seconds:#.3g}"
