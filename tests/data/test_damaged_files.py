"""A damaged table, archive or array file is read, or refused by name."""

import numpy as np
import pytest

from metalearn import InputError, data

from .attributes.test_celeba import KAGGLE, TABLES, jpeg, pictures, write, zipped
from .damage import fuzz

OWN = {
    "attributes.csv": b"file,a,b\n000001.jpg,1,0\n000002.jpg,0,1\n",
    "partition.csv": b"file,split\n000001.jpg,train\n000002.jpg,test\n",
    "attribute_split.csv": b"attribute,split,category\na,train,x\nb,test,y\n",
}


@pytest.mark.parametrize(
    "files",
    [
        TABLES | pictures("img_align_celeba/"),
        KAGGLE,
        OWN | pictures("images/", range(2)),
        {"set.zip": zipped(OWN | {"images.zip": zipped({"000001.jpg": jpeg(0)})})},
    ],
    ids=["official", "kaggle", "own", "zip"],
)
def test_attribute_sets(tmp_path, files):
    write(tmp_path, files)
    paths = [tmp_path / name for name in files if "/" not in name]
    fuzz(
        paths,
        lambda: data.read_attribute_set(tmp_path, image_size=2),
        50,
        named=tmp_path,
        refusal=InputError,
    )


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_regression_tasks(tmp_path, save):
    shapes = (1, 2), (1, 2), 1, 2, (1, 1, 2), (1, 3, 1, 2)
    save(path := tmp_path / "tasks.npz", **data.RegressionTasks(*map(np.zeros, shapes))._asdict())
    fuzz([path], lambda: data.read_regression_tasks(path), 50, refusal=InputError)


def test_omniglots_array(tmp_path):
    path, images = tmp_path / "omniglot28.npz", np.zeros((1, 1, 28, 28), np.uint8)
    np.savez(path, images=images, alphabet=["Greek"], character=["character01"])
    fuzz([path], lambda: data.read_class_set(path), 100, refusal=InputError)
