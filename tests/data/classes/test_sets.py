"""`read_class_set` on class folders, and `class_set_episodes`."""

import dataclasses
import os
import re
import shutil

import jax
import numpy as np
import pytest
from PIL import Image

from metalearn import InputError, data
from metalearn.data import ClassSet, class_set_episodes, read_class_set

SPLITS = ("train", "validation", "test")


def write(root, paths):
    """An image at each path, whose red is its position in `paths`."""
    for red, path in enumerate(paths):
        (root / path).parent.mkdir(parents=True, exist_ok=True)
        Image.new("RGB", (9, 6), (red, 100, 200)).save(root / path, "PNG")
    return root


def splits(data):
    return dict(zip(data.names, data.class_split.tolist(), strict=True))


def test_class_folders_and_their_zip(tmp_path, caplog):
    paths = ["owl/1.PNG", "cat/1.png", "cat/more/2.png", "train/1.png", "cover.png"]
    root = write(tmp_path / "outer/pets", paths)
    for stray in (".DS_Store", "cat/Thumbs.db", "cat/._1.png", "notes.txt", "owl/2.heic"):
        (root / stray).write_text("not an image")
    write(root, ["__MACOSX/cat/1.png", ".thumbnails/1.png"])
    for place in (root, root.parent, shutil.make_archive(tmp_path / "pets", "zip", root.parent)):
        data = read_class_set(place, image_size=4)
        assert data.names == ("cat", "owl", "train")
        assert data.labels.tolist() == [0, 0, 1, 2]
        assert data.images.shape == (4, 4, 4, 3)
        assert data.images[:, 0, 0].tolist() == [[red, 100, 200] for red in (1, 2, 0, 3)]
    assert re.search(r"Ignoring 2 images .* such as cover\.png", caplog.text)
    (root / "owl/1.PNG").unlink()
    with pytest.raises(InputError, match=r"'owl' .* no image in a format that can be read"):
        read_class_set(root, image_size=4)


def test_a_picture_that_takes_anothers_size_and_date_is_read_again(tmp_path):
    (path := tmp_path / "set/cat/1.bmp").parent.mkdir(parents=True)
    for grey in (10, 20):
        Image.new("L", (4, 4), grey).save(path)
        os.utime(path, (0, 0))
        assert (read_class_set(tmp_path / "set", image_size=4).images == grey).all()


def test_the_split_depends_on_the_names_alone(tmp_path):
    paths = [f"class{c}/1.png" for c in range(25)]
    first = read_class_set(write(tmp_path / "a", paths))
    second = read_class_set(write(tmp_path / "b", [*paths[::-1], "class3/2.png"]))
    assert np.bincount(first.class_split).tolist() == [16, 4, 5]
    assert splits(first) == splits(second)


@pytest.mark.parametrize("validation", ["val", "Validation"])
def test_split_folders(tmp_path, validation):
    write(tmp_path / "set", ["train/b/1.png", "train/c/1.png", f"{validation}/d/1.png"])
    write(tmp_path / "set", ["test/a/1.png"])
    assert splits(read_class_set(tmp_path)) == {"a": 2, "b": 0, "c": 0, "d": 1}


def test_a_moved_image_changes_class(tmp_path):
    write(tmp_path, ["a/1.png", "a/2.png", "b/3.png"])
    assert read_class_set(tmp_path).labels.tolist() == [0, 0, 1]
    (tmp_path / "a/1.png").rename(tmp_path / "b/4.png")
    data = read_class_set(tmp_path)
    assert (data.labels.tolist(), data.images[:, 0, 0, 0].tolist()) == ([0, 1, 1], [1, 2, 0])


@pytest.mark.parametrize(
    ("paths", "error", "message"),
    [
        ([], FileNotFoundError, "does not exist"),
        (["1.png", "a/notes.txt"], FileNotFoundError, "no classes found"),
        (["pets.zip"], FileNotFoundError, r"To read pets\.zip, name that file"),
        (["train/a/1.png", "test/a/2.png"], InputError, "'a' is in both test/ and train/"),
        (["train/a/1.png", "dev/b/1.png"], InputError, "also images in 'dev'"),
    ],
)
def test_bad_layouts(tmp_path, paths, error, message):
    with pytest.raises(error, match=message):
        read_class_set(write(tmp_path / "data", paths))


def test_bad_files_and_sizes(tmp_path):
    (write(tmp_path, ["a/1.png", "b/1.png"]) / "b/2.jpg").write_text("<html>")
    with pytest.raises(InputError, match=r"cannot read image b/2\.jpg"):
        read_class_set(tmp_path)
    with pytest.raises(InputError, match="not a complete zip archive"):
        read_class_set(tmp_path / "a/1.png")
    with pytest.raises(InputError, match="image_size must be from 1 to 1024"):
        read_class_set(tmp_path, image_size=0)


@pytest.fixture(scope="module")
def marked():
    """12 classes of 4 images, blank but for the top left pixel, which is the row plus one."""
    images = np.zeros((48, 2, 2, 1), np.uint8)
    images[:, 0, 0, 0] = np.arange(1, 49)
    names = tuple("abcdefghijkl")
    return ClassSet(images, np.arange(48) % 12, names, np.arange(12, dtype=np.int8) % 3)


draw = jax.jit(lambda sampler, keys: jax.vmap(sampler)(keys))


def rows_and_corners(examples):
    pixels = np.rint(255 * np.asarray(examples.x)).astype(int).reshape(*examples.y.shape, 4)
    return pixels.max(-1) - 1, pixels.argmax(-1)


@pytest.mark.parametrize("rotations", [False, True])
def test_splits_are_disjoint_over_10000_episodes(marked, rotations):
    keys = jax.random.split(jax.random.key(0), 10_000)
    for code, split in enumerate(SPLITS):
        sampler = class_set_episodes(marked, split, ways=3, shots=1, queries=1, rotations=rotations)
        episodes = draw(sampler, keys)
        rows, corners = np.stack([rows_and_corners(part) for part in episodes[:2]], axis=1)
        classes = 4 * marked.labels[rows] + corners  # [support or query, episode, slot]
        own = np.flatnonzero(marked.class_split == code)
        assert set(classes.flat) == {4 * c + k for c in own for k in range(4 if rotations else 1)}
        np.testing.assert_array_equal(classes[0], classes[1])
        assert (np.diff(np.sort(classes[0])) > 0).all()
        assert (rows[0] != rows[1]).all()


def test_the_host_gives_the_same_episodes(marked):
    keys = jax.random.split(jax.random.key(0), 4)
    sizes = {"ways": 16, "shots": 1, "queries": 3, "rotations": True}
    device, host = (
        draw(class_set_episodes(marked, "test", **sizes, device_bytes=limit), keys)
        for limit in (None, 0)
    )
    assert device.query.x.shape == (4, 48, 2, 2, 1)
    jax.tree.map(np.testing.assert_array_equal, device, host)


@pytest.mark.parametrize(
    ("split", "changes", "message"),
    [
        ("val", {}, "Choose from: train, validation, test"),
        ("validation", {"ways": 5}, "ways=5 .* the validation split has 4 of"),
        ("test", {"ways": 17, "rotations": True}, r"test split has 4 \(16 with rotations\)"),
        ("test", {"shots": 4}, "needs 5 images .* class 'c' has 4"),
        ("test", {"queries": 0}, "queries must be a positive integer"),
    ],
)
def test_impossible_episodes(marked, split, changes, message):
    with pytest.raises(ValueError, match=message):
        class_set_episodes(marked, split, **{"ways": 2, "shots": 1, "queries": 1} | changes)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"images": np.zeros((48, 2, 2), np.uint8)}, "images must be uint8"),
        ({"images": np.zeros((48, 2, 2, 1))}, "images must be uint8"),
        ({"labels": np.arange(48)}, "labels must hold integers from 0 to 11"),
        ({"names": ("a",) * 12}, "names must be distinct"),
        ({"class_split": np.zeros(48, np.int8)}, "class_split must have shape"),
    ],
)
def test_inconsistent_sets(marked, changes, message):
    with pytest.raises(InputError, match=message):
        dataclasses.replace(marked, **changes)


def test_stored_rotations_are_classes_of_the_same_split():
    images = np.arange(8, dtype=np.uint8).reshape(2, 2, 2, 1)
    turned = data.with_rotations(data.ClassSet(images, np.arange(2), ("a", "b"), np.int8([0, 2])))
    (row,) = np.flatnonzero(turned.labels == turned.names.index("b at 180°"))
    assert turned.images[row].ravel().tolist() == [7, 6, 5, 4]
    assert turned.class_split[turned.labels[row]] == 2


def test_turning_the_training_classes_leaves_the_test_episodes_alone(marked):
    turned = data.with_rotations(marked, only_training=True)
    assert np.bincount(turned.class_split).tolist() == [16, 4, 4]
    assert set(np.bincount(turned.labels)) == {4}
    draw = jax.jit(lambda sampler: sampler(jax.random.key(0)).query.x)
    samplers = (class_set_episodes(s, "test", ways=3, shots=1, queries=2) for s in (marked, turned))
    np.testing.assert_array_equal(*map(draw, samplers))
