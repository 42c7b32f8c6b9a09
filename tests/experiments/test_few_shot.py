"""few_shot.py, run as users run it."""

import json
import subprocess
import sys
from pathlib import Path

import jax
import numpy as np
import pytest
from PIL import Image

import metalearn

pytestmark = pytest.mark.scripts

EXPERIMENTS = Path(__file__).parents[2] / "experiments"
SMALL = "--benchmark=none --image_size=8 --ways=3 --test_queries=3 --queries=2 --shots=2 --crop=1"
SMALL += " --validation_tasks=8 --test_tasks=8 --batch_size=2"
PRETRAINING = "--channels=8,8", "--feature_steps=40", "--feature_batch=32"


@pytest.fixture
def run(tmp_path):
    """Runs a flag file on 20 classes, each of a colour. Gives the metrics, or else the refusal."""
    rng = np.random.default_rng(0)
    for label in range(20):
        (folder := tmp_path / "classes" / str(label)).mkdir(parents=True)
        colour = rng.integers(0, 230, 3)
        for i in range(8):
            Image.fromarray(np.uint8(colour + rng.integers(0, 25, (8, 8, 3)))).save(
                folder / f"{i}.png"
            )

    def run(flagfile, name, *flags):
        command = [sys.executable, EXPERIMENTS / "few_shot.py"]
        command += [f"--flagfile={EXPERIMENTS / 'flags' / flagfile}.cfg", *SMALL.split()]
        command += ["--data_dir=classes", "--features_dir=features", f"--workdir={name}", *flags]
        result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
        assert "Traceback" not in result.stderr, result.stderr
        if result.returncode == 1:
            return result.stderr
        return json.loads((tmp_path / name / "metrics.json").read_text())

    return run


def test_a_baseline_and_maml_share_their_pretraining(run, tmp_path):
    probe = run("cifar_fs_cpu", "probe", *PRETRAINING, "--method=linear_probe")
    assert min(probe["accuracy_1_shot"], probe["accuracy_5_shot"]) > 0.8
    assert (probe["steps"], probe["benchmark"], probe["split"]) == (0, None, "hashed")
    assert probe["pretraining"] == "40 steps of 32 training images"

    flags = *PRETRAINING, "--method=maml", "--steps=4"
    chosen = run("cifar_fs_cpu", "maml", *flags, "--notest")
    assert chosen["accuracy_1_shot"] is None
    tested = run("cifar_fs_cpu", "maml", *flags)
    assert tested["validation_accuracy"] == chosen["validation_accuracy"]
    assert tested["accuracy_5_shot"] > 0.7
    assert len(list((tmp_path / "features").glob("*/run.json"))) == 1
    first = metalearn.load(tmp_path / "probe").params["features"]["fixed_collections"]["body"]
    second = metalearn.load(tmp_path / "maml").params["model"]["body"]["body"]
    jax.tree.map(np.testing.assert_array_equal, first["batch_stats"], second["batch_stats"])


@pytest.mark.parametrize(
    ("flagfile", "flags"),
    [
        ("cifar_fs_paper", PRETRAINING),
        ("mini_imagenet_paper", ("--channels=8", "--feature_steps=0")),
    ],
)
def test_resnet_12_learns_after_pretraining_or_from_episodes_alone(run, flagfile, flags):
    assert run(flagfile, "run", *flags, "--steps=60")["accuracy_5_shot"] > 0.8


def test_a_backbones_class_token_is_all_that_is_kept(run, tmp_path, tiny_backbones):
    backbone = str(tiny_backbones["vit"])
    flags = f"--backbone={backbone}", "--features=16", "--seen_images=8", "--crop=0"
    scores = run("cifar_fs_pretrained", "run", *flags, "--method=class_means")
    assert (scores["pretraining"], scores["above_chance"]) == (backbone, True)
    assert metalearn.training.load_inputs(tmp_path / "run").shape == (1, 16)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--benchmark=mini_imagenet"], "does not say how miniImageNet's classes are split"),
        (["--benchmark=fc100", "--rotations"], "changes the test classes too"),
        (["--method=class_means", "--feature_steps=0"], "would learn nothing"),
        (["--test_shots=1,6"], "needs 9 images"),
    ],
)
def test_bad_input_is_named_before_anything_is_learned(run, tmp_path, flags, message):
    assert message in run("cifar_fs_cpu", "run", *flags)
    assert [path.name for path in tmp_path.iterdir()] == ["classes"]
