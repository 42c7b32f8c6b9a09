"""tables.py over made-up runs, whose right table is known. test_scripts.py has it train."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from scipy import stats

pytestmark = pytest.mark.scripts

EXPERIMENTS = Path(__file__).parents[2] / "experiments"
# Validation prefers the least inner_lr that does not diverge, and the test the greatest.
MADE_UP = """
import json, pathlib, runpy, subprocess, sys
import numpy as np

sys.path.insert(0, str(pathlib.Path(sys.argv[1]).parent))
import tabulation
from metalearn.metrics import estimate

def run(command, real=subprocess.run, **options):
    if not command[-1].startswith("--workdir="):
        return real(command, **options)
    given = dict(word[2:].partition("=")[::2] for word in command[2:])
    (work := pathlib.Path(given["workdir"])).mkdir(parents=True, exist_ok=True)
    with open("started.jsonl", "a") as log:
        print(json.dumps(given), file=log)
    rate, seed = float(given.get("inner_lr", 0)), int(given["seed"])
    if rate == 0.01:
        (work / "diverged.txt").write_text("")
        return subprocess.CompletedProcess(command, 1)
    values = np.array([0.2, 0.4, 0.6, 0.4]) + rate + 0.01 * seed
    values += ("adapted" in given) * np.array([0.1, 0.1, 0.12, 0.08])
    scores = {f"accuracy_{k}_shot": estimate(values + (k - 1) / 40) for k in (1, 5)}
    scores = dict.fromkeys(scores) if "notest" in given else scores
    tabulation.write_scores(work, scores)
    metrics = {name: each and each.mean for name, each in scores.items()}
    metrics |= {"intervals": dict.fromkeys(scores), "validation": {"loss": rate}, "test_tasks": 4}
    metrics |= {"steps": 1000, "batch_size": 4, "benchmark": "CIFAR-FS", "split": "published"}
    metrics["pretraining"] = "base images" if "adapted" in given else None
    (work / "metrics.json").write_text(json.dumps(metrics))
    return subprocess.CompletedProcess(command, 0)

subprocess.run = run
sys.argv = sys.argv[1:]
runpy.run_path(sys.argv[0], run_name="__main__")
"""


def tables(folder, *flags):
    """The result, and the flags of the runs that it started."""
    (folder / "cifar.cfg").write_text("--channels=4\n")
    (log := folder / "started.jsonl").write_text("")
    command = [sys.executable, "-c", MADE_UP, EXPERIMENTS / "tables.py", "--table=cifar.cfg"]
    result = subprocess.run(
        [*command, "--workdir=.", *flags], cwd=folder, capture_output=True, encoding="utf-8"
    )
    return result, list(map(json.loads, log.read_text().splitlines()))


def half_width(values):
    low, high = stats.ttest_1samp(values, 0).confidence_interval()
    return (high - low) / 2


def test_a_sweep_chooses_on_validation_pairs_the_rows_and_resumes(tmp_path):
    flags = ["--row=MAML: maml", "--versus=MAML", "--sweep=inner_lr=[0.2, 0.1, 0.01]"]
    anil = "[ANIL] & co|100%: maml adapted=head published='1 / 2'"
    result, started = tables(tmp_path, *flags, f"--row={anil}")
    assert result.returncode == 0, result.stderr
    tested = [(run["inner_lr"], run["seed"]) for run in started if "notest" not in run]
    assert tested == [("0.1", seed) for seed in "012012"]

    seeds = half_width([0, 1, 2])
    own, gap = np.hypot(half_width([20, 40, 60, 40]), seeds), half_width([10, 10, 12, 8])
    heading, _, maml, anil, _, caption = (tmp_path / "cifar.md").read_text("utf-8").splitlines()
    assert heading == (
        "| Method | 1-shot, % | vs MAML | 5-shot, % | vs MAML | Meta-training | Pre-training "
        "| Settings tried | Published |"
    )
    assert maml == (
        f"| MAML | 51.00 ± {own:.2f} |  | 61.00 ± {own:.2f} |  | 1,000 × 4 tasks | none | 3 |  |"
    )
    assert anil.startswith(r"| \[ANIL] & co\|100% | 61.00 ±")
    assert anil.endswith(f"| +10.00 ± {gap:.2f} | 1,000 × 4 tasks | base images | 3 | 1 / 2 |")
    assert "4 tasks of CIFAR-FS" in caption
    assert "inner_lr=0.1 for MAML" in caption
    assert "| MAML | inner_lr=0.01 | diverged |" in (tmp_path / "cifar-sweep.md").read_text("utf-8")
    latex = (tmp_path / "cifar.tex").read_text("ascii")
    assert r"{[}ANIL{]} \& co$|$100\% & 61.00 $\pm$" in latex
    assert r"inner\_lr=0.1" in latex

    result, started = tables(tmp_path, *flags, "--row=Retitled: maml adapted=head", "--seeds=4")
    assert [run["seed"] for run in started] == ["3", "3"]
    assert "| Retitled | 61.50 ±" in result.stdout


def test_columns_have_their_own_runs_and_a_sweep_reaches_only_the_rows_that_read_it(tmp_path):
    columns = [f"--column={k}-shot: shots={k} metric=accuracy_{k}_shot" for k in (1, 5)]
    flags = "--methods=protonet,maml", "--sweep=inner_lr=0.2 channels=[4,4 8,8]", "--seeds=1"
    result, started = tables(tmp_path, *flags, *columns)
    assert "| Method | 1-shot, % | 5-shot, % | Meta-training |" in result.stdout
    assert {(r["method"], r["shots"], r["channels"], r.get("inner_lr")) for r in started} == {
        (method, shots, channels, rate)
        for method, rate in (("protonet", None), ("maml", "0.2"))
        for shots in "15"
        for channels in ("4,4", "8,8")
    }


@pytest.mark.parametrize(
    ("flag", "message"),
    [
        ("--row=B: maml inner_rl=1", "Did you mean: inner_lr"),
        ("--row=B: maml inner_lr=[0.1,-1]", "cannot be negative"),
        ("--row=B: protonet inner_lr=0.1", "does not read inner_lr"),
        ("--row=B: maml ways=[5,20]", "Give each value a --column"),
        ("--row=B: maml inner_lr=[0.1,0.2", "Cannot read"),
        ("--row=A: ridge", "Two rows are called 'A'"),
        ("--versus=C", "no row's title"),
    ],
)
def test_a_mistake_in_any_row_is_named_before_the_first_run(tmp_path, flag, message):
    result, started = tables(tmp_path, "--row=A: maml", flag)
    assert message in result.stderr
    assert "Traceback" not in result.stderr
    assert not started
