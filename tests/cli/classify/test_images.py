"""`metalearn classify`, on folders of images as people have them."""

import re
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner
from PIL import Image

from metalearn import cli, data

from .support import draw, draw_examples, is_private, refusal, written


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
