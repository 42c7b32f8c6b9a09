import shutil

import numpy as np
import pytest
from PIL import Image

from metalearn import InputError
from metalearn.data.images.loading import load_images


@pytest.fixture
def folder(tmp_path):
    folder = tmp_path / "photos"
    (folder / "red/old").mkdir(parents=True)
    wide = Image.new("RGB", (30, 10), "blue")
    wide.paste("red", (10, 0, 20, 10))
    wide.save(folder / "red/old/wide.PNG")
    Image.new("L", (5, 5), 7).save(folder / "grey", "PNG")
    for name in ("cut.jpg", "phone.heic", "notes.txt", ".hidden.png"):
        (folder / name).write_bytes(b"no image")
    return folder


@pytest.mark.parametrize("zipped", [False, True])
def test_images_are_central_squares_and_the_unreadable_are_listed(folder, zipped):
    source = shutil.make_archive(folder, "zip", folder) if zipped else folder
    pixels, files, labels, unreadable = load_images(source, image_size=4)
    assert (files, labels) == (["grey", "red/old/wide.PNG"], ["", "red"])
    np.testing.assert_array_equal(pixels[0], np.full((4, 4, 3), 7))
    np.testing.assert_array_equal(pixels[1], np.full((4, 4, 3), [255, 0, 0]))
    assert list(unreadable) == ["cut.jpg", "phone.heic"]
    assert "not one of JPEG" in unreadable["cut.jpg"]


def test_a_list_keeps_its_order_and_a_missing_file_or_broken_link_is_listed(folder):
    (link := folder / "link.png").symlink_to("gone.png")
    paths = [folder / "red/old/wide.PNG", link, folder / "grey"]
    loaded = load_images(paths, image_size=2)
    assert loaded.files == [str(paths[0]), str(paths[2])]
    assert loaded.unreadable == {str(link): "No such file or directory"}
    assert "link.png" in load_images(folder, image_size=2).unreadable


def test_bad_requests_are_refused(folder):
    with pytest.raises(FileNotFoundError, match=r"no folder .*absent"):
        load_images(folder / "absent")
    with pytest.raises(InputError, match="image_size must be"):
        load_images(folder, image_size=0)
    with pytest.raises(InputError, match="more bytes than the limit"):
        load_images([folder / "grey"] * 6000, image_size=1024)
