"""The progress bar and TensorBoard scalars of a run."""

import contextlib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from tqdm import tqdm


class Report:
    """Takes a run's numbers as they come. `open_report` makes one."""

    def __init__(self, bar: tqdm, writer: Any) -> None:
        self._bar, self._writer = bar, writer
        self._shown: dict[str, float] = {}
        self._sums: dict[str, float] = {}
        self._count = 0

    def add_steps(self, count: int, sums: Mapping[str, float]) -> None:
        """Notes `count` more steps, over which the info entries add up to `sums`."""
        self._count += count
        self._sums = {name: self._sums.get(name, 0) + float(v) for name, v in sums.items()}
        self._show("loss", self._sums["loss"] / self._count)
        self._bar.update(count)

    def write_training(self, step: int) -> None:
        """Writes the info's means over the steps since the last call."""
        self._write("train", step, {name: v / self._count for name, v in self._sums.items()})
        self._sums, self._count = {}, 0

    def write_validation(self, step: int, scores: Mapping[str, float]) -> None:
        self._write("validation", step, scores)
        self._show("validation", scores["loss"])

    def _show(self, name: str, value: float) -> None:
        self._shown[name] = value
        self._bar.set_postfix(self._shown, refresh=False)

    def _write(self, group: str, step: int, values: Mapping[str, float]) -> None:
        if self._writer is not None:
            for name, value in values.items():
                self._writer.add_scalar(f"{group}/{name}", value, step)


@contextlib.contextmanager
def open_report(directory: Path | None, start: int, steps: int, progress: bool) -> Iterator[Report]:
    """A report on the steps after `start`, whose scalars go under `directory` if there is one."""
    with contextlib.ExitStack() as stack:
        writer = None
        if directory is not None and start < steps:
            from tensorboardX import SummaryWriter

            # purge_step hides what an earlier process logged after its last checkpoint. Files
            # are named by the second, so the suffix keeps a quick resume from replacing one.
            writer = SummaryWriter(
                str(directory / "tensorboard"),
                purge_step=start + 1,
                flush_secs=10,
                filename_suffix=f".{start}",
            )
            stack.callback(writer.close)
        bar = tqdm(total=steps, initial=start, unit="step", disable=not progress, mininterval=1)
        yield Report(stack.enter_context(bar), writer)
