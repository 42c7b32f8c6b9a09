"""The tables that each script can fill: their metrics, and the VMAML paper's figures."""

import re
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from metalearn import InputError, Recipe, registered


class Table(NamedTuple):
    """One table: the runs that fill it, its metrics, and the paper's figures for the first two."""

    name: str
    script: str
    flagfile: str
    flags: tuple[str, ...]
    metrics: dict[str, str]
    paper: dict[str, str]

    @property
    def task(self) -> str:
        return "regression" if self.script == REGRESSION.script else "classification"

    @property
    def methods(self) -> list[str]:
        """Those that apply, a plugin's among them."""
        names = registered(self.task)
        has_labels = self.script not in (CLASSES.script, FEW_SHOT.script)
        return [m for m in names if has_labels or not Recipe(method=m, ways=2).uses_labels]

    @property
    def default_methods(self) -> list[str]:
        """The baselines need pre-training, which only the few-shot benchmarks' flag files have."""
        return [m for m in self.methods if self.script == FEW_SHOT.script or m not in _BASELINES]

    @property
    def judging_flags(self) -> set[str]:
        """Those that change the validation itself, so that its loss cannot choose among them."""
        return _JUDGING if self.script == FEW_SHOT.script else _JUDGING | {"shots", "rotations"}

    def titles(self, measured: Iterable[str]) -> dict[str, str]:
        """The metrics to show by default, given those that its runs `measured`."""
        if self.metrics:
            return self.metrics
        shots = (re.fullmatch(r"accuracy_(\d+)_shot", name) for name in measured)
        found = sorted((int(match[1]), match[0]) for match in shots if match)
        return {name: f"{count}-shot" for count, name in found}

    def in_percent(self, metric: str) -> bool:
        return self.script == FEW_SHOT.script and "accuracy" in metric


_BASELINES = "class_means", "linear_probe", "fine_tune", "transductive"
_JUDGING = {
    *("data_dir", "benchmark", "split_file", "ways", "test_shots", "test_queries", "protocol"),
    *("validation_tasks", "test_tasks", "eval_tasks", "wanted_coverage", "pooled_validation"),
    *("attributes", "new_attributes", "test_attributes", "seen_images"),
}


def image_table(name: str, flagfile: str, *extra: str) -> Table:
    columns = {
        "accuracy": "Accuracy",
        "coverage": "Coverage",
        "mode_accuracy": "Mode accuracy",
        "steering_gain": "Steering gain",
        "nll": "NLL",
        "noise_control_accuracy": "Noise control's accuracy",
    }
    paper = {
        "maml": "0.897 / 1.00",
        "platipus": "0.878 / 1.75",
        "leo": "0.834 / 1.52",
        "versa": "0.874 / 1.04",
        "vmaml_wo": "0.854 / 1.25",
        "vmaml_info_star": "0.862 / 1.37",
        "vmaml_info": "0.842 / 2.34",
    }
    comparable = "conflicting" not in name
    if not comparable:
        columns["known_mode_accuracy"] = "Mode accuracy, known attributes"
    return Table(name, "vmaml_celeba.py", flagfile, extra, columns, paper if comparable else {})


REGRESSION = Table(
    "regression",
    "vmaml_regression.py",
    "regression_cpu.cfg",
    (),
    {
        "precision_error": "Precision error",
        "recall_error": "Recall error",
        "steered_precision_error": "Steered precision error",
        "steered_recall_error": "Steered recall error",
    },
    {
        "maml": "0.627 / 0.956",
        "platipus": "0.751 / 0.244",
        "leo": "0.171 / 0.230",
        "vmaml_wo": "0.184 / 0.249",
        "vmaml_info_star": "0.170 / 0.247",
        "vmaml_info": "0.095 / 0.228",
    },
)
CLASSES = Table(
    "omniglot",
    "omniglot.py",
    "omniglot_cpu.cfg",
    (),
    {"accuracy": "Accuracy", "nll": "NLL"},
    {},
)
FEW_SHOT = Table("few_shot", "few_shot.py", "", (), {}, {})
TABLES = {
    "regression": [REGRESSION],
    "wbcatt": [
        image_table("wbcatt_new_images", "wbcatt_cpu.cfg"),
        image_table("wbcatt_new_attributes", "wbcatt_cpu.cfg", "--new_attributes"),
        image_table("wbcatt_conflicting", "wbcatt_conflicting_cpu.cfg"),
    ],
    "celeba": [
        image_table("celeba", "celeba_cpu.cfg"),
        image_table("celeba_conflicting", "celeba_cpu.cfg", "--protocol=conflicting"),
    ],
}

SCRIPTS = "vmaml_celeba.py", REGRESSION.script, CLASSES.script, FEW_SHOT.script
_PREFIXES = {
    REGRESSION.script: ("regression",),
    CLASSES.script: ("omniglot",),
    FEW_SHOT.script: ("few_shot", "cifar", "fc100", "mini_imagenet", "tiered_imagenet", "cub"),
}


def chosen(name: str, script: str | None) -> list[Table]:
    """The tables of this `name`, or that of this flag file, whose `script` its name may imply."""
    if name in TABLES:
        return TABLES[name]
    file = Path(name).expanduser().resolve()
    if not file.is_file():
        raise InputError(f"--table={name} is neither a file nor one of {', '.join(TABLES)}")
    for table in (REGRESSION, CLASSES, FEW_SHOT):
        if script == table.script or (not script and file.name.startswith(_PREFIXES[table.script])):
            return [table._replace(name=file.stem, flagfile=str(file))]
    return [image_table(file.stem, str(file))]
