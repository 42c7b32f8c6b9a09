"""Benchmarks by name, split files, and images that are listed in tables."""

import io
import json
import shutil

import numpy as np
import pytest
from PIL import Image

from metalearn import InputError, data
from metalearn.data.classes import benchmarks, cifar

NAMES, TOPS = list(cifar.SUPERCLASS), sorted(set(cifar.SUPERCLASS.values()))


def picture(label, copy):
    return np.random.default_rng([label, copy]).integers(0, 256, (32, 32, 3), np.uint8)


def write_binary(folder):
    folder.mkdir()
    for copy, part in enumerate(("train", "test")):
        records = (
            bytes([TOPS.index(cifar.SUPERCLASS[name]), label])
            + b"".join(picture(label, copy)[..., channel].tobytes() for channel in range(3))
            for label, name in reversed(list(enumerate(NAMES)))
        )
        (folder / f"{part}.bin").write_bytes(b"".join(records))
    return folder


def write(root, paths):
    for path in paths:
        (root / path).parent.mkdir(parents=True, exist_ok=True)
        Image.new("RGB", (2, 2)).save(root / path, "PNG")
    return root


def splits(found):
    return dict(zip(found.names, found.class_split.tolist(), strict=True))


@pytest.fixture
def two_a_class(monkeypatch):
    """The benchmarks as if each class had two images."""
    for name, sizes in data.BENCHMARKS.items():
        images = 400 if name == "cub" else tuple(2 * count for count in sizes.classes)
        monkeypatch.setitem(data.BENCHMARKS, name, sizes._replace(images=images))


def test_the_cifar_splits_are_the_published_ones():
    assert (NAMES[0], NAMES[19], NAMES[99], TOPS[4]) == (
        *("apple", "cattle", "worm", "fruit_and_vegetables"),
    )
    assert np.bincount(list(cifar.CIFAR_FS.values())).tolist() == [64, 16, 20]
    assert [cifar.CIFAR_FS[name] for name in ("train", "otter", "baby")] == [0, 1, 2]
    by_superclass = {(top, cifar.FC100[name]) for name, top in cifar.SUPERCLASS.items()}
    assert np.bincount([code for _, code in by_superclass]).tolist() == [12, 4, 4]


def test_every_form_of_cifar_gives_the_same_set(tmp_path, two_a_class):
    binary = write_binary(tmp_path / "binary")
    expected = data.read_benchmark("CIFAR-FS", binary)
    assert (expected.benchmark, expected.split_source) == ("CIFAR-FS", "published")
    assert splits(expected) == cifar.CIFAR_FS
    assert {image.tobytes() for image in expected.images[expected.labels == 7]} == {
        picture(7, copy).tobytes() for copy in (0, 1)
    }
    for label, name in enumerate(NAMES):
        for copy, part in enumerate(("train", "test")):
            (folder := tmp_path / "folders" / part / name.replace("_", " ").title()).mkdir(
                parents=True
            )
            Image.fromarray(picture(label, copy)).save(folder / "1.png")
    for place in (tmp_path / "folders", shutil.make_archive(tmp_path / "all", "zip", binary)):
        found = data.read_benchmark("fc100", place)
        np.testing.assert_array_equal(found.images, expected.images)
        np.testing.assert_array_equal(found.labels, expected.labels)
        assert splits(found) == cifar.FC100
    small = data.read_benchmark("cifar_fs", binary, image_size=8).images
    lanczos = Image.fromarray(expected.images[-1]).resize((8, 8), Image.Resampling.LANCZOS)
    np.testing.assert_array_equal(small[-1], lanczos)


def test_cifar_from_tensorflow_datasets(tmp_path, two_a_class):
    tfds = pytest.importorskip("tensorflow_datasets")
    from array_record.python.array_record_module import ArrayRecordWriter

    features = tfds.features.FeaturesDict(
        {
            "id": tfds.features.Text(),
            "image": tfds.features.Image(shape=(32, 32, 3)),
            "label": tfds.features.ClassLabel(names=NAMES),
            "coarse_label": tfds.features.ClassLabel(names=TOPS),
        }
    )
    folder, infos = tmp_path / "tfds/cifar100/3.0.2", []
    folder.mkdir(parents=True)
    for copy, part in enumerate(("train", "test")):
        shard = folder / f"cifar100-{part}.array_record-00000-of-00001"
        writer = ArrayRecordWriter(str(shard), "group_size:1")
        for label, (name, top) in enumerate(cifar.SUPERCLASS.items()):
            Image.fromarray(picture(label, copy)).save(png := io.BytesIO(), "PNG")
            example = {"id": name, "label": name, "coarse_label": top}
            writer.write(
                features.serialize_example(example | {"image": io.BytesIO(png.getvalue())})
            )
        writer.close()
        infos.append(tfds.core.SplitInfo(part, shard_lengths=[100], num_bytes=0))
    tfds.folder_dataset.write_metadata(
        data_dir=folder, features=features, split_infos=infos, check_data=False
    )
    places = tmp_path / "tfds", write_binary(tmp_path / "binary")
    np.testing.assert_array_equal(*(data.read_benchmark("cifar_fs", p).images for p in places))


def test_a_copy_of_cifar_that_is_not_whole_is_refused(tmp_path):
    folder = write_binary(tmp_path / "binary")
    with pytest.raises(InputError, match=r"38,400 / 9,600 / 12,000 images, but .* 128 / 32 / 40"):
        data.read_benchmark("cifar_fs", folder)
    with pytest.raises(InputError, match="takes no split file"):
        data.read_benchmark("cifar_fs", folder, split_file="split.csv")
    whole = (folder / "test.bin").read_bytes()
    for content, message in ((whole[:-1], "cut short"), (b"\0" + whole[1:], "99 in superclass 0")):
        (folder / "test.bin").write_bytes(content)
        with pytest.raises(InputError, match=message):
            data.read_benchmark("cifar_fs", folder)
    with pytest.raises(InputError, match="pickled"):
        data.read_benchmark("cifar_fs", write(tmp_path / "python", ["meta", "train", "test"]))
    with pytest.raises(InputError, match="Unknown benchmark 'cifar'"):
        data.read_benchmark("cifar", folder)


def test_mini_imagenet_from_its_tables(tmp_path, two_a_class):
    codes = {f"n{i:08}": 0 for i in range(64)} | benchmarks._MINI_HELD_OUT
    write(tmp_path, [f"images/{name}{i}.jpg" for name in codes for i in (0, 1)])

    def read(codes):
        for code, part in enumerate(("train", "val", "test")):
            rows = [f"{n}{i}.jpg,{n}\n" for n in codes if codes[n] == code for i in (0, 1)]
            (tmp_path / f"{part}.csv").write_text("filename,label\n" + "".join(rows))
        return data.read_benchmark("miniImageNet", tmp_path)

    found = read(codes)
    assert (splits(found), found.images.shape) == (codes, (200, 84, 84, 3))
    assert (found.benchmark, found.split_source) == ("miniImageNet", "published")
    with pytest.raises(InputError, match="n01930112 is one of miniImageNet's test classes"):
        read(codes | {"n01930112": 0, "n00000000": 2})
    (tmp_path / "images/n000000031.jpg").unlink()
    with pytest.raises(InputError, match=r"train\.csv .*row 9: 0 images are named 'n000000031"):
        read(codes)


def test_a_hashed_split_is_never_a_benchmarks(tmp_path, two_a_class):
    names = [f"{i:03}.Bird" for i in range(200)]
    root = write(tmp_path / "cub", [f"CUB/images/{n}/{i}.jpg" for n in names for i in (0, 1)])
    own = data.read_class_set(root, image_size=2)
    assert (own.split_source, own.benchmark) == ("hashed", None)
    with pytest.raises(InputError, match="does not say how CUB's classes are split"):
        data.read_benchmark("cub", root)
    lists = {"train": names[::2], "valid": names[1::4], "test": names[3::4]}
    (file := tmp_path / "split.json").write_text(json.dumps(lists))
    found = data.read_benchmark("cub", root, image_size=2, split_file=file)
    assert (found.split_source, found.benchmark) == ("given", "CUB")
    assert found.class_split[:4].tolist() == [0, 1, 0, 2]


SPLIT_FILES = {
    "plain": {"s.csv": "class,split\ncat,train\nsea_lion,val\ntrain,test\n"},
    "typed": {
        "s.csv": "\ufeffMy split\r\n\r\nSet;Class\r\nTRAIN; Cat\r\n\r\n"
        "Validation;Sea lion\r\nmeta-test;train"
    },
    "json": {"s.json": '{"train": ["cat"], "valid": ["sea_lion"], "test": ["train"]}'},
    "lists": {"train.txt": "cat\r\n\r\n", "Val.txt": "sea_lion", "test.csv": "file,label\n1,train"},
}


@pytest.mark.parametrize("files", SPLIT_FILES.values(), ids=SPLIT_FILES)
def test_a_split_file_pools_split_folders(tmp_path, caplog, files):
    names = "cat", "sea_lion", "train", "unlisted"
    root = write(tmp_path / "set", [f"{top}/{n}/1.png" for top in ("train", "test") for n in names])
    for name, text in files.items():
        (file := tmp_path / name).write_bytes(text.encode())
    found = data.read_class_set(root, split_file=file if len(files) == 1 else tmp_path)
    assert splits(found) == {"cat": 0, "sea_lion": 1, "train": 2}
    assert found.labels.tolist() == [0, 0, 1, 1, 2, 2]
    assert "Leaving out 1 classes that are in no split, such as 'unlisted'" in caplog.text


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("s.csv", "class,split\ncat,train\ncat,test", "'cat' in both train and test"),
        ("s.csv", "class,split\ncat,train\nCAT,test", "'cat' in both train and test"),
        ("s.csv", "class,split\ncat,train\ndog,test", "names the class 'dog'"),
        ("s.csv", "class,split\ncat,dev", "the split 'dev'"),
        ("s.csv", "filename,label\n1.png,cat", "name their folder"),
        ("s.json", "[]", "a list of classes for each split"),
        ("s.json", "{}", "names no class"),
    ],
)
def test_bad_split_files(tmp_path, name, text, message):
    (tmp_path / name).write_text(text)
    root = write(tmp_path / "set", ["cat/1.png", "owl/1.png"])
    with pytest.raises(InputError, match=message):
        data.read_class_set(root, split_file=tmp_path / name)


def test_a_meta_album_set_is_read_from_its_labels_unless_there_are_class_folders(tmp_path):
    table = "FILE_NAME,CATEGORY,SUPER_CATEGORY\n1.jpg,owl,\n2.jpg,cat,\n3.jpg,owl,\n"
    layouts = {"flat": ["images"] * 3, "folders": ["a", "b", "b"]}
    for name, folders in layouts.items():
        write(tmp_path / name, [f"{folder}/{i}.jpg" for i, folder in enumerate(folders, 1)])
        (tmp_path / name / "labels.csv").write_text(table)
    found = data.read_class_set(tmp_path / "flat")
    assert (found.names, found.labels.tolist()) == (("cat", "owl"), [0, 1, 1])
    assert data.read_class_set(tmp_path / "folders").names == ("a", "b")
