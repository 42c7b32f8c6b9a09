"""The scripts, run as users run them."""

import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import jax
import numpy as np
import pandas as pd
import pytest
from PIL import Image

import metalearn
from metalearn import data, nets, protocols, training

pytestmark = pytest.mark.scripts

EXPERIMENTS = Path(__file__).parents[2] / "experiments"
PLUGIN = """
import metalearn

metalearn.register("mine", lambda recipe: metalearn.ridge(*recipe.network(**recipe.options)))
"""
HEADLESS = """
import jax.numpy as jnp
import metalearn as ml

model = ml.Model(lambda key, x: {"w": jnp.eye(3, 2)}, lambda p, x, key=None: x[:, 8, 8] @ p["w"])
def build(recipe, *, depth: int = 1):
    return ml.maml(model, ml.ops.cross_entropy, inner_steps=depth)

ml.register("mine", build)
"""
SHORT = ["--steps=3", "--batch_size=2", "--validation_tasks=4", "--test_tasks=4"]


def script(name, *flags):
    command = [sys.executable, str(EXPERIMENTS / f"{name}.py"), *map(str, flags)]
    return subprocess.run(command, capture_output=True, text=True)


def run(name, flagfile, workdir, *flags):
    flags = ("--feature_steps=0", *flags) if name == "vmaml_celeba" else flags
    flagfile = EXPERIMENTS / "flags" / f"{flagfile}.cfg"
    return script(name, f"--flagfile={flagfile}", f"--workdir={workdir}", *SHORT, *flags)


def metrics(result, workdir):
    assert result.returncode in (0, 3), result.stderr
    assert list(workdir.rglob("events.out.tfevents.*"))
    scores = json.loads((workdir / "metrics.json").read_text())
    assert scores["above_chance"] == (result.returncode == 0)
    return scores


def is_drawn(path):
    with Image.open(path) as image:
        return np.asarray(image.convert("L")).std() > 0


def refusal(result):
    assert result.returncode == 1
    assert "Traceback" not in result.stderr
    return result.stderr


def test_regression_steers_resumes_loads_and_refuses_another_configuration(tmp_path):
    tasks, work = data.regression_tasks(30, seed=5), tmp_path / "run"
    np.savez(tmp_path / "tasks.npz", **tasks._asdict())
    flags = ["--steps=4000", "--batch_size=16", "--width=32", "--inner_lr=0.003"]
    flags.append(f"--eval_tasks={tmp_path / 'tasks.npz'}")
    scores = metrics(run("vmaml_regression", "regression_demo", work, *flags), work)
    # A perfect learner that ignores the label has a steered error of about 0.38.
    assert scores["steered_precision_error"] < 0.25
    assert np.load(work / "steered.npy").shape == (30, 3, 100, 50)
    assert is_drawn(work / "samples.png")

    learner, params = metalearn.load(work)
    loaded = protocols.regression_report(learner, params, tasks, use_labels=True)
    np.testing.assert_allclose(loaded.samples, np.load(work / "samples.npy"), atol=1e-4)

    stored = (work / "flags.cfg").read_text()
    assert {"--inner_lr=0.003", "--loss=absolute"} <= set(stored.split())
    again = script("vmaml_regression", f"--flagfile={work / 'flags.cfg'}")
    assert metrics(again, work) == scores
    other = run("vmaml_regression", "regression_demo", work, *flags, "--kl_weight=1")
    assert "kl_weight" in refusal(other)
    assert (work / "flags.cfg").read_text() == stored


def test_attribute_images_from_a_folder(tmp_path):
    faces, folder, work = data.draw_faces(1500, image_size=16), tmp_path / "faces", tmp_path / "run"
    (folder / "images").mkdir(parents=True)
    files = [f"{i}.png" for i in range(len(faces.images))]
    for file, image in zip(files, faces.images, strict=True):
        Image.fromarray(image).save(folder / "images" / file)
    table = pd.DataFrame(faces.values.astype(int), pd.Index(files, name="file"), faces.names)
    table.to_csv(folder / "attributes.csv")

    flags = f"--data_dir={folder}", "--image_size=8", "--channels=4"
    scores = metrics(run("vmaml_celeba", "wbcatt_cpu", work, *flags), work)
    assert 1 <= scores["coverage"] <= 3
    assert abs(scores["steering_gain"]) <= 1
    assert scores["noise_control"][0]["coverage"] == 1
    for figure in ("classifiers.png", "noise_control.png"):
        assert is_drawn(work / figure)

    Image.fromarray(255 - faces.images[0]).save(folder / "images" / files[0])
    longer = run("vmaml_celeba", "wbcatt_cpu", work, *flags, "--steps=6")
    assert re.search("other (pictures|tasks)", refusal(longer))


def test_drawn_faces_without_labels_have_no_steering_gain(tmp_path):
    flags = "--method=protonet", "--steps=300", "--image_size=16", "--test_tasks=30"
    scores = metrics(run("vmaml_celeba", "celeba_demo", tmp_path, *flags), tmp_path)
    assert scores["steering_gain"] is None
    assert scores["coverage"] == 1
    assert scores["accuracy"] > 0.75
    assert scores["above_chance"] is True


def test_methods_share_their_features_and_a_report_names_the_rules(tmp_path):
    flags = ["--feature_steps=600", "--train_protocol=exclusive"]
    flags.append(f"--features_dir={tmp_path / 'features'}")
    work, ridge = tmp_path / "vmaml", tmp_path / "ridge"
    scores = metrics(run("vmaml_celeba", "celeba_demo", work, *flags, "--steps=1000"), work)
    assert scores["mode_accuracy"] > 0.9
    assert scores["tries"] > 2
    metrics(run("vmaml_celeba", "celeba_demo", ridge, *flags, "--method=ridge"), ridge)
    assert len(list((tmp_path / "features").glob("*/run.json"))) == 1
    features = (metalearn.load(each).params["features"] for each in (work, ridge))
    jax.tree.map(np.testing.assert_array_equal, *features)

    faces = data.draw_faces(1000, image_size=24)
    tasks = data.ambiguous_tasks(faces, "test", protocol="conflicting", new_attributes=False)
    task = tasks(jax.random.key(0))  # Its attributes are of three categories.
    folders = [*(f"examples/{y}" for y in task.support.y), *["others"] * 200]
    images = np.concatenate([task.support.x, faces.images[:200] / 255])
    for i, (folder, image) in enumerate(zip(folders, images, strict=True)):
        (tmp_path / folder).mkdir(parents=True, exist_ok=True)
        Image.fromarray(np.uint8(255 * image + 0.5)).save(tmp_path / folder / f"{i}.png")
    command = "classify examples others --output=out.csv --model=vmaml --report=out.html"
    subprocess.run([sys.executable, "-m", "metalearn", *command.split()], cwd=tmp_path, check=True)
    names = sorted(faces.names[i].replace("_", " ").lower() for i in task.attributes)
    page = (tmp_path / "out.html").read_text("utf-8")
    named = {name for title in re.findall("“(.*?)”", page) for name in title.split(" and ")}
    assert len(named) >= 2
    assert named <= set(names)


def test_a_run_that_cannot_learn_writes_its_results_and_then_fails(tmp_path):
    """Without the label, no classifier serves conflicting modes."""
    flags = "--method=ridge", "--protocol=conflicting", "--image_size=16", "--channels=4"
    result = run("vmaml_celeba", "celeba_demo", tmp_path, *flags, "--validation_tasks=40")
    scores = metrics(result, tmp_path)
    assert scores["above_chance"] is False
    assert scores["validation"]["chance"] == 0.5
    assert is_drawn(tmp_path / "classifiers.png")
    assert "no better than chance so far" in result.stderr
    assert "HAS NOT LEARNED" in result.stderr.splitlines()[-1]


def test_only_the_top_of_a_backbone_is_tuned_and_the_model_loads(tiny_backbones, tmp_path):
    backbone = tiny_backbones["dinov2"]
    flags = f"--backbone={backbone}", "--tuned_layers=1", "--image_size=15", "--features=4"
    result = run("vmaml_celeba", "celeba_demo", tmp_path, *flags, "--method=protonet_info")
    assert metrics(result, tmp_path)["triples"] > 1
    assert "read at 16 pixels" in result.stdout
    assert is_drawn(tmp_path / "classifiers.png")

    learner, params = metalearn.load(tmp_path)
    before, after = nets.pretrained_backbone(backbone, start=1).init(), params["model"]["backbone"]
    assert set(after["params"]) == {"layer_1", "norm"}
    moved = max(jax.tree.leaves(jax.tree.map(lambda a, b: np.abs(a - b).max(), before, after)))
    assert 0 < moved < 1e-5
    frozen = nets.pretrained_backbone(backbone, stop=-1)
    x = frozen.apply(frozen.init(), data.draw_faces(4, image_size=16).images / 255)
    solution, _ = learner.adapt(params, jax.random.key(0), metalearn.Examples(x, np.arange(4) % 2))
    assert np.isfinite(learner.predict(params, solution, x)).all()


@pytest.mark.parametrize(("backbone", "feature_steps"), [(None, 0), ("vit", 0), ("vit", 20)])
def test_a_folder_of_class_folders(tmp_path, tiny_backbones, backbone, feature_steps):
    rng, work = np.random.default_rng(0), tmp_path / "run"
    for label in range(20):
        (folder := tmp_path / "classes" / str(label)).mkdir(parents=True)
        pattern = rng.integers(0, 250, (8, 8, 3), np.uint8)
        for i in range(6):
            Image.fromarray(pattern + np.uint8(i)).save(folder / f"{i}.png")
    flags = (
        f"--data_dir={tmp_path / 'classes'}",
        "--ways=3",
        "--features=8",
        f"--feature_steps={feature_steps}",
        "--train_ways=4",
        "--image_size=8",
        f"--backbone={tiny_backbones[backbone]}" if backbone else "--channels=8",
    )
    assert metrics(run("omniglot", "omniglot_cpu", work, *flags), work)["accuracy"] == 1
    assert is_drawn(work / "episode.png")


def test_a_table_has_a_row_for_a_plugins_method_and_the_exact_posterior(tmp_path):
    file = shutil.copy(EXPERIMENTS / "flags/regression_cpu.cfg", tmp_path / "regression.cfg")
    (tmp_path / "mine.py").write_text(PLUGIN)
    options = f"--table={file}", "--methods=mine", "--seeds=2", f"--workdir={tmp_path}"
    own = '--options={"head": false}'
    result = script("tables", *options, f"--plugin={tmp_path / 'mine.py'}", "--", *SHORT, own)
    assert result.returncode == 0, result.stderr
    runs = [json.loads(p.read_text())["recall_error"] for p in tmp_path.rglob("metrics.json")]
    table = (tmp_path / "regression.md").read_text(encoding="utf-8")
    assert len(set(runs)) == 2
    assert f"{np.mean(runs):.3f} ±" in table
    assert "| exact posterior |" in table
    assert "mine" in table
    assert is_drawn(tmp_path / "regression.png")

    (tmp_path / "mine.py").write_text(PLUGIN.replace("options))", "options), penalty=1)"))
    again = script("tables", *options, f"--plugin={tmp_path / 'mine.py'}", "--", *SHORT, own)
    assert "plugin_checksum" in refusal(again)


def test_a_table_goes_on_after_a_method_that_diverges_but_not_after_bad_input(tmp_path):
    file = tmp_path / "regression.cfg"
    file.write_text("--defaults=maml:inner_lr=1e30\n")
    options = f"--table={file}", "--methods=maml,ridge", "--seeds=1", f"--workdir={tmp_path}"
    bad = script("tables", *options, f"--eval_tasks={tmp_path / 'none.npz'}", "--", *SHORT)
    assert bad.returncode == 1
    assert "ridge" not in bad.stdout

    result = script("tables", *options, "--", *SHORT)
    table = (tmp_path / "regression.md").read_text(encoding="utf-8")
    assert result.returncode == 1
    assert "| ridge" in table
    assert "| maml" not in table
    assert table.endswith("Left out, since a run diverged: maml.\n")
    assert "not finite at step 1" in (tmp_path / "regression/maml-0/diverged.txt").read_text()


def test_a_table_gives_each_rows_budget_and_marks_one_at_chance(tmp_path):
    file = tmp_path / "regression.cfg"
    file.write_text("--defaults=maml:steps=2 batch_size=1\n--defaults=ridge:steps=1500\n")
    options = f"--table={file}", "--methods=maml,ridge", "--seeds=1", f"--workdir={tmp_path}"
    assert "reads --latent" in refusal(script("tables", *options, "--", "--latent=2"))

    result = script("tables", *options, "--", "--test_tasks=4", "--inner_steps", "0")
    assert result.returncode == 0, result.stderr
    table = (tmp_path / "regression.md").read_text(encoding="utf-8")
    assert "| maml † |" in table
    assert "| ridge |" in table
    assert re.search(r"maml.*\| 2 × 1 task \|.*\n.*ridge.*\| 1,500 × 32 tasks \|", table)
    assert training.load_recipe(tmp_path / "regression/maml-0").inner_steps == 0


def test_a_flag_file_may_hold_other_methods_settings_unless_it_names_its_method(tmp_path):
    file, work = tmp_path / "mine.cfg", tmp_path / "run"
    flags = f"--flagfile={file}", f"--workdir={work}", *SHORT
    file.write_text("--method=ridge\n--test_steps=9\n")
    assert "does not read test_steps" in refusal(script("vmaml_regression", *flags))

    file.write_text("--test_steps=9\n--defaults=*:latent=2 hidden=4\n")
    result = script("vmaml_regression", *flags, "--method=ridge")
    scores = metrics(result, work)
    assert "Passing over the flag file's --test_steps" in result.stdout
    assert training.load_recipe(work) == metalearn.Recipe(method="ridge", hidden=(4,))

    # As a run of format 1 recorded its flags.
    file.write_text((work / "flags.cfg").read_text() + "--max_tries=64\n--latent_steps=5\n")
    assert metrics(script("vmaml_regression", f"--flagfile={file}"), work) == scores


def test_a_plugin_imports_its_neighbour_and_needs_no_head(tmp_path):
    (tmp_path / "neighbour.py").write_text(HEADLESS)
    (tmp_path / "mine.py").write_text("import neighbour")
    flags = f"--plugin={tmp_path / 'mine.py'}", "--method=mine", "--image_size=16", "--depth=2"
    result = run("vmaml_celeba", "celeba_demo", tmp_path / "run", *flags)
    scores = metrics(result, tmp_path / "run")
    assert (scores["coverage"], scores["noise_control_accuracy"]) == (1, None)
    assert '"depth": 2' in (tmp_path / "run/run.json").read_text()
    assert "no noise control" in result.stdout


@pytest.mark.parametrize(
    ("name", "flagfile", "flags", "message"),
    [
        ("vmaml_celeba", "celeba_cpu", [], "Give either --data_dir"),
        ("vmaml_celeba", "celeba_paper", ["--data_dir=no-such-folder"], "no-such-folder"),
        ("vmaml_celeba", "celeba_demo", ["--drawn_faces=30"], "triple"),
        ("vmaml_celeba", "wbcatt_conflicting_cpu", ["--defaults=vmaml*:spam=1"], "no flag 'spam'"),
        ("vmaml_regression", "regression_cpu", ["--method=protonet"], "protonet is for classif"),
        ("vmaml_regression", "regression_cpu", ["--test_steps=9"], "does not read test_steps"),
        ("vmaml_regression", "regression_cpu", ["--defaults=vmaml*:adapted=a"], "reads adapted"),
        ("vmaml_regression", "regression_cpu", ["--kl_wieght=1"], "Did you mean: kl_weight"),
        ("vmaml_celeba", "celeba_pretrained", ["--flips=dihedral"], "would have no effect"),
        ("omniglot", "omniglot_paper", ["--method=vmaml_info"], "needs weak labels"),
    ],
)
def test_bad_input_is_named_before_anything_is_written(tmp_path, name, flagfile, flags, message):
    assert message in refusal(run(name, flagfile, tmp_path / "run", *flags))
    assert not (tmp_path / "run").exists()
