"""`metalearn classify`, on files as people have them."""

import csv
import re
import shutil
import sys
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from click.testing import CliRunner
from PIL import Image

import metalearn as ml
from metalearn import cli, data, nets
from metalearn.classify import FewShotClassifier
from metalearn.training import ModelInputs

COLOURS = {"red": (220, 0, 0), "green": (0, 220, 0), "yellow": (220, 220, 0), "black": (0, 0, 0)}


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("JAX_COMPILATION_CACHE_DIR", "")  # Or the command sets it for other tests.


def draw(path, colour, seed=0):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    noise = np.random.default_rng(seed).integers(0, 20, (20, 30, 3))
    Image.fromarray(np.uint8(noise + np.full((20, 30, 3), COLOURS[colour]))).save(path)


def draw_examples(**classes):
    for name, (colour, count) in classes.items():
        for i in range(count):
            draw(f"examples/{name}/{i}.png", colour, i)


def run(*arguments):
    return CliRunner().invoke(cli.main, ["classify", "--output=out.csv", *map(str, arguments)])


def written(*arguments):
    result = run(*arguments)
    assert result.exit_code == 0, (result.output, result.exception)
    with Path("out.csv").open(encoding="utf-8-sig", newline="") as file:
        return list(csv.reader(file)), result


def is_private(path):
    return sys.platform == "win32" or Path(path).stat().st_mode & 0o777 == 0o600


def refusal(*arguments):
    result = run(*arguments)
    assert isinstance(result.exception, SystemExit), result.exception
    return f"{result.exception.code} {result.stderr}"


@pytest.fixture
def backbone(tiny_backbones):
    return f"--backbone={tiny_backbones['dinov2']}", "--image_size=12"


def test_folders_give_a_table_and_bad_files_stop_nothing(backbone, tmp_path):
    draw_examples(red=("red", 5), green=("green", 2), 黑=("black", 3))
    wanted = {"=1.png": "green", "deep/a,b.JPG": "red", **{f"{i:02}.png": "red" for i in range(70)}}
    for seed, (name, colour) in enumerate(wanted.items(), 10):
        draw(f"examples/unsorted/{name}", colour, seed)
    draw("examples/loose.png", "red")
    (tmp_path / "examples/empty").mkdir()
    for name in ("red/cut.png", "unsorted/03b.jpg", "unsorted/.DS_Store", "unsorted/notes.txt"):
        (tmp_path / "examples" / name).write_text("no image")

    (header, *rows), result = written("examples", "examples/unsorted", *backbone)
    assert header == ["file", "prediction", "probability"]
    wanted["./=1.png"] = wanted.pop("=1.png")
    assert {file: name for file, name, _ in rows} == wanted
    assert all(0.5 < float(row[2]) <= 1 for row in rows)
    warned = [line.partition(":")[0].split()[-1] for line in result.stderr.splitlines()]
    assert warned[:2] == ["'unsorted/notes.txt'", "'notes.txt'"]
    assert warned[2:] == ["loose.png", "empty", "red/cut.png", "03b.jpg"]
    assert "Examples: green 2, red 5, 黑 3" in result.stdout
    assert "100% (10 of 10; 95% interval 63% to 100%; chance 50%)" in result.stdout


def test_a_class_of_which_no_image_can_be_read_is_refused(backbone, tmp_path):
    draw_examples(red=("red", 2), green=("green", 2), black=("black", 1))
    (tmp_path / "examples/black/0.png").write_text("no image")
    assert "No image of the class 'black'" in refusal("examples", "examples/red", *backbone)


def test_a_zip_is_as_its_folder_and_names_stay_text_in_the_report(backbone, tmp_path):
    draw_examples(**{"<b>red": ("red", 2), "green": ("green", 2)})
    draw('others/"><script>.png', "red", 9)
    shutil.make_archive("examples", "zip", ".", "examples")
    rows, _ = written("examples", "others", *backbone)
    assert data.load_images("examples.zip").labels == data.load_images("examples").labels
    assert written("examples.zip", "others", *backbone, "--report=page.html")[0] == rows
    page = (tmp_path / "page.html").read_text("utf-8")
    assert "&lt;b&gt;red" in page
    assert "<script" not in page
    assert is_private("page.html")
    assert is_private("out.csv")
    assert set(re.findall(r'(?:src|href)="([^,]*)', page)) == {"data:image/jpeg;base64"}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["examples/red", "others"], "for each of two or more classes, and has none"),
        (["examples", "missing"], "There is no folder missing"),
        (["examples"], "give the folder of images to classify"),
        (["examples", "others", "--output=missing/out.csv"], "its folder is missing"),
        (["examples", "others", "--output=out.xlsx"], "name of a .csv file"),
        (["examples", "others", "--label=hair"], "--label does not apply to images without"),
        (["examples", "others", "--model=missing"], "missing"),
        (["out.csv"], "is the input"),
    ],
)
def test_bad_requests_are_refused_before_a_network_is_needed(arguments, message, monkeypatch):
    monkeypatch.setitem(sys.modules, "huggingface_hub", None)
    draw_examples(red=("red", 1), green=("green", 1))
    draw("others/a.png", "red")
    assert message in refusal(*arguments)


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


TABLE = """\ufeffSurvey;;;
id;Text;Label;change
007;return x - 1;Code;-1.5
2;return x - 2; code ;
3;return x - 3;Code.
4;the water is warm;NA;=1+1
5;the water is warm too;NA;
id;Text;Label;change
6;"the water
is warm";;
7;return x - 4;;
8; ;;
"""


def test_a_table_keeps_its_rows_and_its_output_can_be_the_next_input(
    tiny_roberta, tmp_path, monkeypatch
):
    monkeypatch.setattr("metalearn.text.tokens.MAX_CHARACTERS", 30_000)
    (tmp_path / "in.csv").write_text(TABLE + f"9;{'~' * 40_000};;", "utf-8", newline="\r\n")
    rows, result = written("in.csv", f"--encoder={tiny_roberta}")
    assert rows[0] == ["id", "Text", "Label", "change", "prediction", "probability"]
    assert rows[1] == ["007", "return x - 1", "Code", "-1.5", "Code", "1"]
    assert (rows[4][3], rows[6][1]) == ("'=1+1", "the water\nis warm")
    assert [row[4] for row in rows[1:]] == [*["Code"] * 3, *["NA"] * 3, "Code", "", ""]
    assert "row 11 (line 12): it has no text" in result.stderr
    assert "row 12 (line 13): The text that starts" in result.stderr
    shutil.copy("out.csv", "again.csv")
    assert written("again.csv", f"--encoder={tiny_roberta}")[0] == rows


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("text,class\na,x", "no column 'label', only text, class"),
        ("text,label\na,x\nb,y", "Every row of in.csv has a label"),
        ("text,label\na,x\nb,X\nc,NA", "two or more classes, and has only 'x'"),
        ("text,label,Prediction\na,x", "a column 'Prediction'"),
        ("text,label\na,b,x", "row 2: 'x' stands past the header"),
    ],
)
def test_a_bad_table_is_refused_before_an_encoder_is_needed(content, message, tmp_path):
    (tmp_path / "in.csv").write_text(content)
    assert message in refusal("in.csv", "--encoder=./missing")


@pytest.fixture
def table(tiny_roberta):
    def table(content):
        Path("in.csv").write_text(content, "utf-8")
        return "in.csv", f"--encoder={tiny_roberta}"

    return table


def test_labels_typed_into_the_output_are_not_overwritten(table):
    written(*table("text,label\nx = 1,code\nwarm water,prose\n=x,\nice,\n"))
    arguments = table("text,label\nx = 1,python\nwarm water,prose\n=x,\nice,\n")
    written(*arguments)
    typed = Path("out.csv").read_text("utf-8").replace("=x,", "=x,python")
    Path("out.csv").write_text(typed, "utf-8")
    assert "has labels that in.csv lacks, such as that of '=x'" in refusal(*arguments)
    assert Path("out.csv").read_text("utf-8") == typed
    assert written(*table(typed))[0][3][1:] == ["python", "python", "1"]


@pytest.mark.parametrize(
    ("rows", "examples"),
    [
        ("a,x\nb,y\nc,NA\n,\nExported today", "x 1, y 1"),
        ("a,'+\nb,'-\nc,+\nd,-\ne,", "+ 2, - 2"),
        ("a,1.0\nb,0.0\nc,1\nd,0\ne,", "0.0 2, 1.0 2"),
        ("a,x\n\ufeffText,Label\nb,y\nc,", "x 1, y 1"),
    ],
)
def test_how_a_table_was_saved_makes_no_further_class(table, rows, examples):
    assert f"Examples: {examples}\n" in written(*table(f"text,label\n{rows}\n"))[1].stdout


def test_a_class_without_a_text_is_refused_and_a_result_is_private(tiny_roberta, tmp_path):
    arguments, rows = ("in.csv", f"--encoder={tiny_roberta}"), "text,label\nair,a\nx,b\nwarm,\n"
    (tmp_path / "in.csv").write_text(f"{rows},c\n")
    assert "no text that can be read of the class 'c'" in refusal(*arguments)
    (tmp_path / "in.csv").write_text(rows)
    written(*arguments)
    assert is_private("out.csv")


def test_the_rows_to_label_next_are_the_outputs(table):
    rows, result = written(*table("Survey\n\ntext,label\nx = 1,code\n\nwater,prose\nice,\n"))
    assert "output row 4: 'ice'" in result.stdout
    assert rows[4 - 1][0] == "ice"


def test_an_empty_class_beside_one_with_subfolders_is_named(backbone):
    draw_examples(**{"cat/indoor": ("red", 1), "cat/outdoor": ("green", 1)})
    Path("examples/dog").mkdir()
    draw("others/a.png", "red")
    assert "the class dog: it has no images" in written("examples", "others", *backbone)[1].stderr


def shape(kind, seed):
    """A box or a bar, as a mask [24, 24]."""
    mask, at = np.zeros((24, 24), bool), 4 + seed
    mask[at : at + 12, at : at + (12 if kind == "box" else 2)] = True
    return mask


@pytest.mark.parametrize(
    "picture",
    [
        lambda mask: np.uint16(15 + 95 * mask),
        lambda mask: np.uint8(np.dstack([mask * 0 + 255] * 3 + [255 * mask])),
        lambda mask: np.uint8(np.dstack([mask * 0] * 3 + [255 * mask])),
    ],
    ids=["dim", "white on nothing", "black on nothing"],
)
def test_dim_and_transparent_pictures_show_their_shapes(picture):
    Image.fromarray(picture(mask := shape("box", 0))).save("a.png")
    grey = data.load_images(["a.png"], image_size=24).pixels[0, :, :, 0].astype(int)
    assert np.ptp(grey[mask]) == np.ptp(grey[~mask]) == 0
    assert abs(grey[mask][0] - grey[~mask][0]) > 50


def test_avif_is_read_and_a_blank_picture_is_named(backbone):
    draw_examples(red=("red", 2))
    for i in range(2):
        draw(f"examples/green/{i}.avif", "green", i)
    draw("others/a.png", "green", 5)
    Image.new("RGB", (9, 9)).save("others/blank.png")
    rows, result = written("examples", "others", *backbone)
    assert rows[1][:2] == ["a.png", "green"]
    assert "blank.png is of one colour" in result.stderr
    Path("examples/photos").mkdir()
    Path("examples/photos/1.HEIC").write_bytes(b"\0\0\0\x18ftypheic")
    assert "No image of the class 'photos'" in refusal("examples", "others", *backbone)


def test_splits_are_no_classes():
    draw_examples(**{f"{s}/{c}": (c, 1) for s in ("Train", "val") for c in ("red", "green")})
    draw("others/a.png", "red")
    assert str(Path("examples/Train")) in refusal("examples", "others")
    assert data.load_images("examples").labels == ["green", "red"] * 2


def test_images_are_classified_tomorrow_by_a_saved_classifier(backbone):
    draw_examples(red=("red", 3), green=("green", 3))
    draw("others/a.png", "red", 8)
    today, _ = written("examples", "others", *backbone, "--save=one.msgpack")
    result = CliRunner().invoke(cli.main, ["classify", "examples", "--save=two.msgpack", *backbone])
    assert result.stdout.endswith("Wrote two.msgpack\n")
    shutil.rmtree("examples")
    assert written("others", "--load=one.msgpack")[0] == today
    assert written("others", "--load=two.msgpack")[0][1][:2] == ["a.png", "red"]
    assert is_private("one.msgpack")
    assert "classifies images" in refusal("in.csv", "--load=one.msgpack")
    assert "--image_size does not apply" in refusal("others", "--load=one.msgpack", backbone[1])


def test_texts_are_classified_tomorrow_by_a_saved_classifier(table):
    rows = "text,label\nx = 1,code\nx = 2,code\nwarm water,prose\nwarm air,prose\n"
    assert "Predicted" not in written(*table(rows), "--save=saved.msgpack")[1].stdout
    Path("new.csv").write_text("id,Text\n1,x = 3\n2,warm water too\n")
    rows, result = written("new.csv", "--load=saved.msgpack")
    assert [row[2] for row in rows] == ["prediction", "code", "prose"]
    assert result.stdout.startswith("Predicted: code 1, prose 1\n")


@pytest.mark.parametrize(
    ("one", "other"), [("a;b", "B ; a"), ("a|b", "b|a"), ("a, b", "b,a"), ("['a', 'b']", "a;b;")]
)
def test_several_labels_in_any_order_make_no_further_class(table, one, other):
    rows = f'x = 1,a\nx = 2,a\nwarm,b\nwarm air,b\nx warm,"{one}"\nwarm x,"{other}"\nx = 3,\n'
    arguments = table(f"text,label\n{rows}")
    found, result = written(*arguments)
    assert "Examples: a 4, b 4\n" in result.stdout
    assert [row[2] for row in found[5:]] == ["a; b", "a; b", "a"]
    assert written(*arguments)[0] == found


def test_a_text_like_no_class_is_counted_and_the_accuracy_says_what_it_is(table, monkeypatch):
    def transform(self, texts):
        rows = [np.random.default_rng(list(text.encode())).normal(size=50) for text in texts]
        return np.array(
            [{"a": 1 + r, "b": r - 1, "c": 6 * r}[t[0]] for t, r in zip(texts, rows, strict=True)]
        )

    monkeypatch.setattr("metalearn.classify.TextFeatures.transform", transform)
    known = "".join(f"{kind}{i},{kind}\n" for kind in "ab" for i in range(8))
    rows, result = written(*table(f"text,label\n{known}a9,\nb9,\nc9,\n"))
    assert [row[2] for row in rows[-3:]] == ["a", "b", ""]
    assert "with no prediction: 1 (output row 20: 'c9')" in result.stdout
    assert "As the mean over classes: 100%" in result.stdout
    assert "For the mix that was predicted: 100%" in result.stdout
