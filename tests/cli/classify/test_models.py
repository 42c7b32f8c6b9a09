"""`metalearn classify --model`, with a trained model in place of the default classifier."""

import re
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import metalearn as ml
from metalearn import nets
from metalearn.classify import FewShotClassifier
from metalearn.training import ModelInputs

from .support import COLOURS, draw, draw_examples, refusal, written


def by_channel(recipe):
    """Judges by the one colour channel that the label names, or else by any."""

    def adapt(params, key, support, side=None):
        channel = jnp.where(side.any(), side.argmax(), jax.random.randint(key, (), 0, 2))
        values = support.x.mean((1, 2))[:, channel]
        low, high = (jnp.mean(values, where=support.mask & (support.y == c)) for c in (0, 1))
        return (channel, (low + high) / 2, jnp.sign(high - low)), {}

    def predict(params, solution, x):
        channel, middle, sign = solution
        return jnp.outer(sign * (x.mean((1, 2))[:, channel] - middle), jnp.array([-9, 9]))

    return ml.Learner(None, adapt, predict, None)


@pytest.fixture
def steerable(monkeypatch):
    monkeypatch.setattr("metalearn.recipes.registry._METHODS", {**ml.recipes.registry._METHODS})
    ml.register("by_channel", by_channel, uses_labels=True)
    inputs = ModelInputs(shape=(8, 8, 3), image_size=8, label_names=["red", "green", "blue"])
    ml.save("model", {}, recipe=ml.Recipe(method="by_channel", ways=2), inputs=inputs)
    draw_examples(lit=("yellow", 5), not_lit=("black", 5))
    for colour in COLOURS:
        draw(f"others/{colour}.png", colour)
    return "examples", "others", "--model=model"


def test_a_label_steers_by_name(steerable):
    for label in ("red", "Green"):
        rows, result = written(*steerable, f"--label={label}", "--report=page.html")
        assert f"--label={label}" in Path("page.html").read_text("utf-8")
        assert {row[0] for row in rows if row[1] == "lit"} == {f"{label.lower()}.png", "yellow.png"}
    assert "Taking 'lit' as positive" in result.stderr
    assert "Choose from: red, green, blue" in refusal(*steerable, "--label=red,hair")
    assert "reads 8 pixels, not 84" in refusal(*steerable, "--image_size=84")
    with pytest.raises(ml.InputError, match="image_size=8"):
        FewShotClassifier("model").fit(np.zeros((2, 7, 7, 3)), [0, 1])
    draw_examples(third=("red", 1))
    assert "tells 2 classes apart, but the examples have 3" in refusal(*steerable)


def test_the_report_has_the_hypotheses_that_the_examples_allow(steerable, tmp_path):
    rows, _ = written(*steerable)
    assert written(*steerable, "--report=page.html")[0] == rows
    top, rest = (tmp_path / "page.html").read_text("utf-8").split("</table>")
    assert "The examples allow 2 hypotheses" in top
    assert set(re.findall(r"<br>(.*?)</th>", top)) == {"red.png", "green.png"}
    allowed, ruled_out = (set(re.findall(r"--label=(\w+)", p)) for p in rest.split("Ruled out"))
    assert (allowed, ruled_out) == ({"red", "green"}, {"blue"})


def save_model(recipe, x, inputs):
    examples = ml.Examples(x, np.arange(len(x)) % 2)
    params = jax.jit(recipe.build().init)(jax.random.key(0), ml.Episode(examples, examples))
    ml.save("model", params, recipe=recipe, inputs=inputs)


def test_a_model_of_grey_inverted_images_gets_them_so_for_any_number_of_classes():
    recipe = ml.Recipe(method="protonet", ways=2, channels=[4])
    x = np.random.default_rng(0).random((3, 4, 4, 1), np.float32)
    save_model(recipe, x, ModelInputs(shape=(4, 4, 1), image_size=4, inverted=True))
    given = np.repeat(1 - x, 3, 3)
    ours = FewShotClassifier("model").fit(given, [0, 1, 2]).predict_proba(given)
    learner = ml.Recipe(method="protonet", ways=3, channels=[4]).build()
    own = FewShotClassifier(learner, ml.load("model").params).fit(x, [0, 1, 2]).predict_proba(x)
    np.testing.assert_allclose(ours, own, atol=1e-5)


def test_a_wrong_size_for_a_model_that_was_saved_without_one_is_explained():
    recipe = ml.Recipe(method="protonet", ways=2, channels=[4], features=4)
    save_model(recipe, np.zeros((2, 4, 4, 3), np.float32), None)
    draw_examples(red=("red", 1), green=("green", 1))
    assert "not trained on 8 pixels" in refusal(
        "examples", "examples", "--model=model", "--image_size=8"
    )


def test_a_model_on_a_backbone_that_was_saved_without_its_size(tiny_backbones):
    name = str(tiny_backbones["dinov2"])
    backbone, pixels = nets.pretrained_backbone(name), np.random.default_rng(0).random((4, 8, 8, 3))
    recipe = ml.Recipe(method="protonet", ways=2, backbone=name, features=4)
    save_model(recipe, jax.jit(backbone.apply)(backbone.init(), pixels), None)
    draw_examples(red=("red", 2), green=("green", 2))
    draw("others/a.png", "red", 9)
    arguments = "examples", "others", "--model=model"
    assert "Give --image_size" in refusal(*arguments)
    assert "reads no label" in refusal(*arguments, "--image_size=8", "--label=hair")
    assert written(*arguments, "--image_size=8")[0][1][:2] == ["a.png", "red"]
