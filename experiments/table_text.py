"""A table's cells and caption, and their Markdown and LaTeX."""

import collections
import math
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import tabulation
from table_runs import Cell

from metalearn.metrics import Estimate

Made = Mapping[str, Sequence[Cell]]
"""The cell of each column, by the row's title."""

_LATEX = {
    **{character: f"\\{character}" for character in "&%$#_{}"},
    **{character: f"{{{character}}}" for character in "[]*"},  # After `\\` they are its options.
    **{"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"},
    **{"<": "$<$", ">": "$>$", "|": "$|$"},
    **{"±": r"$\pm$", "†": r"$^\dagger$", "×": r"$\times$", "−": "$-$"},
}


class Sheet(NamedTuple):
    """Plain text: each column's cells under its heading, the first being the rows' titles."""

    columns: Sequence[Sequence[str]]
    caption: str

    def markdown(self) -> str:
        def escaped(text: str) -> str:
            return re.sub(r"[\\|*`<\[]", r"\\\g<0>", text)

        lines = [list(map(escaped, line)) for line in zip(*self.columns, strict=True)]
        return f"{tabulation.markdown(lines)}\n{escaped(self.caption)}\n"

    def latex(self, label: str) -> str:
        r"""A float for `\input`, in a document that has the package booktabs."""
        table = str.maketrans(_LATEX)
        heading, *rows = (
            "    " + " & ".join(cell.translate(table) for cell in line) + r" \\"
            for line in zip(*self.columns, strict=True)
        )
        lines = [
            r"% Needs \usepackage{booktabs}",
            r"\begin{table}",
            r"  \centering",
            rf"  \caption{{{' '.join(self.caption.split()).translate(table)}}}",
            rf"  \label{{tab:{re.sub('[^A-Za-z0-9]+', '-', label)}}}",
            rf"  \begin{{tabular}}{{l{'r' * (len(self.columns) - 1)}}}",
            *(r"    \toprule", heading, r"    \midrule", *rows, r"    \bottomrule"),
            r"  \end{tabular}",
            r"\end{table}",
        ]
        return "\n".join(lines) + "\n"


def number(value: Estimate | None, *, percent: bool, signed: bool = False) -> str:
    if value is None:
        return ""
    factor, digits = (100, 2) if percent else (1, 3)
    mean = f"{factor * value.mean:{'+' * signed}.{digits}f}".replace("-", "−")
    return mean if math.isnan(value.interval) else f"{mean} ± {factor * value.interval:.{digits}f}"


def budgets(made: Made) -> dict[str, dict[str, str]]:
    """What each row cost, by heading and then by row. A heading that no row needs is left out."""

    def meta_training(cell: Cell) -> str:
        run = cell.runs[0].metrics
        tasks = f"{run['batch_size']} task{'s' * (run['batch_size'] > 1)}"
        return f"{run['steps']:,} × {tasks}" if run["steps"] else "none"

    def pretraining(cell: Cell) -> str:
        return cell.runs[0].metrics.get("pretraining") or "none"

    def for_each(describe: Callable[[Cell], str]) -> dict[str, str]:
        each = {title: list(map(describe, cells)) for title, cells in made.items()}
        return {t: " / ".join(s if len(set(s)) > 1 else s[:1]) for t, s in each.items()}

    columns = {"Meta-training": for_each(meta_training)}
    if set((found := for_each(pretraining)).values()) != {"none"}:
        columns["Pre-training"] = found
    if any(cell.tried for cells in made.values() for cell in cells):
        columns["Settings tried"] = for_each(lambda cell: str(len(cell.tried) or 1))
    return columns


def caption(made: Made, versus: str | None, tuning_seeds: int) -> str:
    """How the runs were measured, and which settings validation chose."""
    runs = {
        title: [run.metrics for cell in row for run in cell.runs] for title, row in made.items()
    }
    count = len(next(iter(made.values()))[0].runs)

    def for_each(describe: Callable[[Mapping[str, Any]], str]) -> str:
        groups = collections.defaultdict(list)
        for title, own in runs.items():
            groups[" and ".join(dict.fromkeys(map(describe, own)))].append(title)
        if len(groups) == 1:
            return next(iter(groups))
        return "; ".join(f"{text} for {', '.join(each)}" for text, each in groups.items())

    def tasks(run: Mapping[str, Any]) -> str:
        hashed = run.get("split") == "hashed"
        source = "classes that were split by a hash" if hashed else run.get("benchmark")
        return f"{run['test_tasks']:,} tasks" + (f" of {source}" if source else "")

    def spread(run: Mapping[str, Any]) -> str:
        units = f"{run['triples']} triples of attributes" if "triples" in run else "the tasks"
        return f"{units} and {count} seeds" if count > 1 else f"{units}, for one seed"

    parts = [f"Tested on {for_each(tasks)}.", f"95% intervals over {for_each(spread)}."]
    if versus:
        parts.append(f"Differences from {versus} are paired by task{' and seed' * (count > 1)}.")
    chosen = [
        f"{' / '.join(cell.chosen for cell in cells if cell.tried)} for {title}"
        for title, cells in made.items()
        if any(cell.tried for cell in cells)
    ]
    if chosen:
        seeds = f"{tuning_seeds} seeds" if tuning_seeds > 1 else "one seed"
        parts.append(f"Chosen on validation, with {seeds}: {'; '.join(chosen)}.")
    if any(tabulation.marked("", own) for own in runs.values()):
        parts.append(tabulation.AT_CHANCE)
    return " ".join(parts)


def sweep(made: Made, column_titles: Sequence[str]) -> Sheet | None:
    """Every setting that was tried, with its validation loss."""
    lines = [
        (
            ", ".join(filter(None, [title, column])),
            settings,
            "diverged" if math.isinf(loss) else f"{loss:.4f}",
            "chosen" if settings == cell.chosen else "",
        )
        for title, cells in made.items()
        for column, cell in zip(column_titles, cells, strict=True)
        for settings, loss in cell.tried.items()
    ]
    columns = list(zip(("Method", "Settings", "Validation loss", ""), *lines, strict=True))
    return Sheet(columns, "The loss is that of each run's best checkpoint.") if lines else None
