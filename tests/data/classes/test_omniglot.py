"""`read_class_set` on small generated copies of each form in which Omniglot is distributed."""

import io
import shutil
import sys

import numpy as np
import pytest
from PIL import Image

from metalearn import InputError
from metalearn.data import read_class_set

BACKGROUND = {"Greek/character01": 0, "Mkhedruli_(Georgian)/character07": 1}
EVALUATION = {
    "Angelic/character02": 0,
    "Gurmukhi/character41": 0,
    "Gurmukhi/character42": 2,
    "ULOG/character26": 2,
}
HALVES = {"images_background": BACKGROUND, "images_evaluation": EVALUATION}
SPLITS = BACKGROUND | EVALUATION


def drawing(name, drawer):
    """A black bar on white, in one bit as in the original files."""
    paper, top = np.ones((105, 105), bool), 12 * list(SPLITS).index(name)
    paper[top : top + 15, : 40 + 30 * drawer] = False
    return Image.fromarray(paper)


def shrunk(name):
    images = [drawing(name, drawer).convert("L") for drawer in range(2)]
    return np.stack([image.resize((28, 28), Image.Resampling.LANCZOS) for image in images])


def check(data, splits=SPLITS):
    assert data.names == tuple(sorted(splits))
    assert data.class_split.tolist() == [splits[name] for name in data.names]
    for label, name in enumerate(data.names):
        expected = 255 - shrunk(name)[..., None]
        np.testing.assert_array_equal(data.images[data.labels == label], expected, strict=True)


@pytest.fixture
def originals(tmp_path):
    root = tmp_path / "omniglot"
    for half, names in HALVES.items():
        for name in names:
            (root / half / name).mkdir(parents=True)
            (root / half / name / "._0001_01.png").write_text("not an image")
            for drawer in range(2):
                drawing(name, drawer).save(root / half / name / f"0001_0{drawer + 1}.png")
    return root


def test_folders_and_zips(originals, tmp_path):
    check(read_class_set(originals))
    for half in HALVES:
        shutil.make_archive(originals / half, "zip", originals, half)
    check(read_class_set(originals))
    for half in HALVES:
        shutil.rmtree(originals / half)
        check(read_class_set(originals))
    check(read_class_set(shutil.make_archive(tmp_path / "all", "zip", tmp_path, "omniglot")))


def test_one_half(originals, caplog):
    check(read_class_set(originals / "images_background"), BACKGROUND)
    assert "has 2 of Omniglot's 1623 characters" in caplog.text
    half = shutil.make_archive(originals / "half", "zip", originals, "images_evaluation")
    check(read_class_set(half), EVALUATION)


def test_renamed_alphabets(originals):
    half = originals / "images_background"
    renamed = (half / "Mkhedruli_(Georgian)").rename(half / "mkhedruli georgian")
    check(read_class_set(originals))
    renamed.rename(half / "Klingon")
    with pytest.raises(InputError, match="'Klingon', which is not one of Omniglot's 50"):
        read_class_set(originals)


def test_the_array(tmp_path):
    alphabet, character = np.array([name.split("/") for name in SPLITS]).T
    images = np.stack([shrunk(name) for name in SPLITS])
    path = tmp_path / "omniglot28.npz"
    np.savez(path, images=images, alphabet=alphabet, character=character)
    check(read_class_set(path))
    check(read_class_set(tmp_path))
    assert read_class_set(path, image_size=14).images.shape == (12, 14, 14, 1)
    with pytest.raises(InputError, match="at most 224 for Omniglot"):
        read_class_set(path, image_size=225)

    for arrays, message in [
        ({"images": images, "character": character}, "lacks the arrays: alphabet"),
        ({"images": images / 255, "alphabet": alphabet, "character": character}, "must be uint8"),
        ({"images": images, "alphabet": alphabet[1:], "character": character}, "must have shape"),
        ({"images": images, "alphabet": alphabet.astype(object)}, "allow_pickle"),
    ]:
        np.savez(path, **arrays)
        with pytest.raises(InputError, match=f"{path.name}.*{message}"):
            read_class_set(path)
    path.write_bytes(path.read_bytes()[:100])
    with pytest.raises(InputError, match="is damaged"):
        read_class_set(path)


def test_tensorflow_datasets(tmp_path):
    tfds = pytest.importorskip("tensorflow_datasets")
    from array_record.python.array_record_module import ArrayRecordWriter

    # The features of tensorflow-datasets' own `omniglot` builder.
    features = tfds.features.FeaturesDict(
        {
            "image": tfds.features.Image(shape=(105, 105, 3), encoding_format="png"),
            "alphabet": tfds.features.ClassLabel(names=sorted({n.split("/")[0] for n in SPLITS})),
            "alphabet_char_id": np.int64,
            "label": tfds.features.ClassLabel(num_classes=1623),
        }
    )
    folder, infos = tmp_path / "omniglot/3.0.0", []
    folder.mkdir(parents=True)
    for split, names in {"train": BACKGROUND, "test": EVALUATION, "small1": BACKGROUND}.items():
        shard = folder / f"omniglot-{split}.array_record-00000-of-00001"
        writer = ArrayRecordWriter(str(shard), "group_size:1")
        for drawer in range(2):
            for name in names:
                drawing(name, drawer).save(png := io.BytesIO(), "PNG")
                example = {
                    "image": io.BytesIO(png.getvalue()),
                    "alphabet": name.split("/")[0],
                    "alphabet_char_id": int(name[-2:]) - 1,
                    "label": list(SPLITS).index(name),
                }
                writer.write(features.serialize_example(example))
        writer.close()
        infos.append(tfds.core.SplitInfo(split, shard_lengths=[2 * len(names)], num_bytes=0))
    tfds.folder_dataset.write_metadata(
        data_dir=folder, features=features, split_infos=infos, check_data=False
    )
    for place in (tmp_path, folder.parent, folder):
        check(read_class_set(place))
    assert "tensorflow" not in sys.modules
