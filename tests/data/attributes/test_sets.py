"""`read_attribute_set` on the layout of WBCAtt and of a user's own images."""

import dataclasses
import io
import os
import shutil
from concurrent.futures import ThreadPoolExecutor

import jax
import numpy as np
import openpyxl
import pytest
from PIL import Image

from metalearn import InputError
from metalearn._io import tables
from metalearn.data import attribute_episodes, draw_faces, hold_out
from metalearn.data.attributes import tables as attribute_tables
from metalearn.data.attributes.sets import read_attribute_set
from metalearn.data.images import decoding as images, stores

TABLE = "file,round,dark\na.png,1,0\nb.png,0,1\nc.png,1,1\n"
VALUES = [[True, False], [False, True], [True, True]]


@pytest.fixture
def data(tmp_path, monkeypatch):
    monkeypatch.setenv("METALEARN_CACHE", str(tmp_path / "cache"))
    (tmp_path / "data/images").mkdir(parents=True)
    for name, grey in zip("abc", (10, 20, 30), strict=True):
        Image.new("L", (12, 9), grey).save(tmp_path / f"data/images/{name}.png")
    (tmp_path / "data/attributes.csv").write_text(TABLE)
    return tmp_path / "data"


def read(data, **options):
    return read_attribute_set(data, **{"image_size": 4, **options})


def greys(result):
    return result.images[:, 0, 0, 0].tolist()


def cached(data):
    return [path for path in (data.parent / "cache").rglob("*.mlcache") if path.is_file()]


def test_the_least_layout(data):
    before = sorted(data.rglob("*"))
    result = read(data)
    assert result.images.shape == (3, 4, 4, 3)
    assert isinstance(result.images, np.memmap)
    assert not result.images.flags.writeable
    assert greys(result) == [10, 20, 30]
    assert result.values.tolist() == VALUES
    assert result.names == result.category_names == ("round", "dark")
    assert result.categories.tolist() == [0, 1]
    assert result.attribute_split is None
    assert sorted(data.rglob("*")) == before


def test_the_full_layout_with_zipped_images(data):
    shutil.make_archive(data / "images", "zip", data, "images")
    shutil.rmtree(data / "images")
    (data / "attributes.csv").write_text("file,x,y,z\nc.png,1,0,0\na.png,0,1,0\nb.png,0,0,1\n")
    (data / "partition.csv").write_text("file,split,type\nb.png,Val,p\na.png,test,q\nc.png,train,")
    (data / "attribute_split.csv").write_text("attribute,split,category\nZ,test,cell\nx,train,Cell")
    result = read(data)
    assert greys(result) == [10, 20, 30]
    assert result.names == ("x", "z")
    assert result.values.tolist() == [[False, False], [False, True], [True, False]]
    assert result.image_split.tolist() == [2, 1, 0]
    assert result.attribute_split.tolist() == [0, 2]
    assert result.category_names == ("cell",)
    with pytest.raises(InputError, match="'y' has no row in attribute_split"):
        read(data, attributes=["y"])


def test_the_hashed_split_survives_removing_images(data):
    for i in range(300):
        shutil.copy(data / "images/a.png", data / f"images/{i:03}.png")
    (data / "attributes.csv").write_text(
        "file,x\n" + "".join(f"{i:03}.png,1\n" for i in range(300))
    )
    split = read(data).image_split
    np.testing.assert_allclose(np.bincount(split) / 300, [0.7, 0.1, 0.2], atol=0.07)
    (data / "images/000.png").unlink()
    np.testing.assert_array_equal(read(data).image_split, split[1:])


@pytest.mark.parametrize(
    "text",
    [
        TABLE.replace(",", ";"),
        TABLE.replace(",", "\t"),
        TABLE.replace(",", " , "),
        "\ufeff" + TABLE.replace("\n", "\r\n"),
        TABLE.replace("\n", "\r"),
        TABLE.replace("\n", ",,\n\n,,\n"),
        "Cells, March; final\n\n" + TABLE,
        TABLE.replace("file", "File Name").replace("a.png", "A.PNG"),
        TABLE.replace("0", "-1"),
        TABLE.replace("0", "FALSE").replace("1", "True"),
        TABLE.replace("0", "no").replace("1", "Yes"),
        TABLE.replace("a.png", "images\\a.png"),
        ',round,file,dark\n0,1.0,"a.png",0.0\n1,0,b.png,1\n2,1,c.png,1',
    ],
)
def test_tables_as_people_save_them(data, text):
    (data / "attributes.csv").write_bytes(text.encode())
    result = read(data)
    assert result.names == ("round", "dark")
    assert result.values.tolist() == VALUES


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("attributes", TABLE + "\nd.png,1,maybe", "row 6: 'dark' of d.png is 'maybe'"),
        ("attributes", TABLE + "d.png,,1", "row 5: 'round' of d.png is ''"),
        ("attributes", TABLE + "d.png,-1,1", "row 5: 'round' is -1 here and 0 elsewhere"),
        ("attributes", TABLE + "d.png,1", "row 5: expected 3 cells, found 2"),
        ("attributes", TABLE + "d.png,1,1,1", "row 5: '1' stands past the header's 3 columns"),
        ("attributes", TABLE + "A.png,1,1", "row 5: .*'A.png' is repeated from row 2"),
        ("attributes", TABLE + "images/a.png,1,1", "both name the image"),
        ("attributes", TABLE + ",1,1", "row 5: the 'file' cell is empty"),
        ("attributes", TABLE + "é.png,1,1", "line 5: not UTF-8"),
        ("attributes", TABLE.replace("dark", "Round"), "two columns named 'Round'"),
        ("attributes", TABLE.replace("round", ""), "row 2: .* has no name"),
        ("attributes", "file,x\n", "has no rows"),
        ("attributes", "file,x\na.png,present", "row 2: 'x' of a.png is 'present'"),
        ("attributes", "file,x,y\na.png,1,x\nb.png,0,", "row 2: 'y' of a.png is 'x'"),
        ("attributes", 'file,x,note\na.png,1,"dim\nb.png,0,', "row 2: a quoted cell does not end"),
        ("attributes", "a.png,1,0\n", "has no header"),
        ("partition", "file,split\na.png,later", "row 2: split 'later'"),
        ("partition", "file,split\na.png,train", "no split for 2 of the images, such as b.png"),
        ("partition", "file,fold\na.png,0", "no 'split' column"),
        ("attribute_split", "attribute,split\nruond,test", "row 2: .*did you mean round"),
        ("attribute_split", "attribute,split\ndark,0\ndark,2", "row 3: .*repeated"),
        ("attribute_split", "attribute,category\ndark,", "row 2: .*no category"),
    ],
)
def test_a_bad_table_is_named_before_decoding(data, name, text, message):
    (data / "images/a.png").write_text("not an image")
    (data / f"{name}.csv").write_bytes(text.encode("latin-1"))
    with pytest.raises(InputError, match=message):
        read(data)


@pytest.mark.parametrize(
    ("text", "left_out"),
    [
        ("file,round,dark,Notes\na.png,1,0\nb.png,0,1,no\nc.png,1,1,", "'Notes'"),
        ("file,by,round,dark\na.png,Ann,1,0\nb.png,,0,1\nc.png,Bo,1,1", "'by'"),
        ("file,round,dark,Total\na.png,1,0,1\nb.png,0,1,1\nc.png,1,1,2\nTotal,2,2,4", "'Total'"),
        (TABLE + "Sum:,2,2", None),
        (TABLE.replace("c.png", "file,round,dark\nc.png"), None),
        (TABLE.replace("1", "WAHR").replace("0", "✗"), None),
        (TABLE.replace("a.png,1", '"a.png" , "1"'), None),
    ],
)
def test_what_an_instructors_sheet_may_have(data, caplog, text, left_out):
    (data / "attributes.csv").write_bytes(text.encode())
    result = read(data)
    assert (result.names, result.values.tolist()) == (("round", "dark"), VALUES)
    assert [message.split()[-1] for message in caplog.messages] == [left_out] * bool(left_out)


def test_attributes_may_be_named_like_remarks_and_totals(data):
    (data / "attributes.csv").write_text(TABLE.replace("round", "notes").replace("dark", "mean"))
    (data / "attribute_split.csv").write_text("attribute,split\nnotes,train\nmean,test\nTotal,2")
    assert read(data).names == ("notes", "mean")


def test_a_workbook_is_read_where_there_is_no_csv(data):
    book = openpyxl.Workbook()
    for row in [["Cells"], ["file", "pale"], ["a.png", True], ["b.png", 0]]:
        book.active.append(row)
    book.save(data / "attributes.xlsx")
    assert read(data).names == ("round", "dark")
    (data / "attributes.csv").unlink()
    assert read(data).values.tolist() == [[True], [False]]


def test_a_constant_attribute_is_named(data, caplog):
    (data / "attributes.csv").write_text("file,x,y,z\na.png,0,1,1\nb.png,0,0,1\nc.png,0,0,1")
    assert read(data).names == ("x", "y", "z")
    assert [text.split(" are ")[-1] for text in caplog.messages] == [
        "never true: x",
        "always true: z",
    ]


def test_choosing_attributes(data):
    result = read(data, attributes=["Dark", "round"])
    assert result.names == ("dark", "round")
    assert result.values[:, ::-1].tolist() == VALUES
    assert read(data, attributes=["dark"]).category_names == ("dark",)
    for wanted, message in [(["drak"], "did you mean dark"), (["dark"] * 2, "twice"), ([], "list")]:
        with pytest.raises(InputError, match=message):
            read(data, attributes=wanted)


def test_missing_things(data):
    with pytest.raises(FileNotFoundError, match="nowhere does not exist"):
        read(data / "nowhere")
    with pytest.raises(FileNotFoundError, match="no attribute table"):
        read(data / "images")
    with pytest.raises(InputError, match="name the folder"):
        read(data / "attributes.csv")
    shutil.rmtree(data / "images")
    with pytest.raises(FileNotFoundError, match=r"no images found.*a\.png"):
        read(data)
    (data / "images.zip").write_bytes(b"PK, cut short")
    with pytest.raises(InputError, match=r"images\.zip is not a complete zip"):
        read(data)


def test_one_name_in_two_subfolders(data):
    for folder, name in [("x", "a"), ("y", "b")]:
        (data / "images" / folder).mkdir()
        (data / f"images/{name}.png").rename(data / "images" / folder / "a.png")
    with pytest.raises(InputError, match=r"'a\.png' is repeated.*x/a\.png and .*y/a\.png"):
        read(data)
    (data / "attributes.csv").write_text("file,v\nx/a.png,1\ny/a.png,0\n")
    assert greys(read(data)) == [10, 20]


def test_a_folder_of_several_sets_is_refused(data):
    for name in ("one", "two"):
        shutil.copytree(data, data.parent / "both" / name)
    with pytest.raises(InputError, match="several data sets"):
        read(data.parent / "both")


@pytest.mark.parametrize("kept", [0, 700])
def test_an_unreadable_image_is_named_and_leaves_no_cache(data, kept):
    encoded = io.BytesIO()
    Image.effect_noise((64, 64), 50).save(encoded, "JPEG")
    (data / "images/b.png").write_bytes(encoded.getvalue()[:kept])
    with pytest.raises(InputError, match=r"cannot read image images/b\.png"):
        read(data)
    assert cached(data) == []


@pytest.mark.parametrize(
    ("mode", "colour", "form", "expected"),
    [
        ("1", 1, "PNG", (255, 255, 255)),
        ("P", (9, 99, 199), "GIF", (9, 99, 199)),
        ("RGBA", (0, 0, 0, 0), "PNG", (255, 255, 255)),
        ("LA", (50, 255), "PNG", (50, 50, 50)),
        ("CMYK", (255, 0, 0, 0), "JPEG", (0, 255, 255)),
        ("I;16", 100 * 257, "PNG", (100, 100, 100)),
        ("F", 0.4, "TIFF", (102, 102, 102)),
        ("F", 0.01, "TIFF", (64, 64, 64)),
    ],
)
def test_image_modes(data, mode, colour, form, expected):
    Image.new(mode, (3, 17), colour).save(data / "images/a.png", form)
    np.testing.assert_allclose(read(data).images[0], np.broadcast_to(expected, (4, 4, 3)), atol=2)


def test_exif_rotation_and_centre_crop(data):
    pixels = np.full((32, 96), 128, np.uint8)
    pixels[:, 32:48], pixels[:, 48:64] = 255, 0
    exif = Image.Exif()
    exif[0x0112] = 6  # Turned clockwise for display, so the left edge goes to the top.
    Image.fromarray(pixels).save(data / "images/a.png", "JPEG", exif=exif, quality=95)
    square = read(data, image_size=8).images[0]
    assert square[:3].min() > 240
    assert square[5:].max() < 15


def test_the_cache_is_reused_until_an_image_changes(data, monkeypatch):
    read(data)
    with monkeypatch.context() as patch:
        patch.delattr(images, "_decode")
        (data / "attributes.csv").write_text(TABLE.replace("0", "1"))
        assert read(data).values.all()
    Image.new("L", (12, 9), 21).save(data / "images/b.png")
    os.utime(data / "images/b.png", (1, 1))
    assert greys(read(data)) == [10, 21, 30]
    (data / "images/a.png").rename(data / "a.png")
    assert greys(read(data)) == [21, 30]
    (data / "a.png").rename(data / "images/a.png")
    assert greys(read(data)) == [10, 21, 30]
    (only,) = cached(data)
    only.write_bytes(only.read_bytes()[:-1])
    assert greys(read(data)) == [10, 21, 30]


def test_simultaneous_readers_decode_once_in_order(data, monkeypatch):
    decoded, decode = [], images._decode
    monkeypatch.setattr(images, "_decode", lambda *args: decoded.append(args) or decode(*args))
    monkeypatch.setattr(images, "_BATCH_BYTES", 200)
    with ThreadPoolExecutor(3) as pool:
        assert [greys(result) for result in pool.map(read, [data] * 3)] == [[10, 20, 30]] * 3
    assert len(decoded) == 3


def test_cache_dir(data):
    read(data, cache_dir=data.parent / "own")
    assert (len(list(data.parent.glob("own/*.mlcache"))), cached(data)) == (1, [])
    with pytest.raises(InputError, match="inside the data folder"):
        read(data, cache_dir=data / "cache")


@pytest.mark.parametrize(
    ("module", "limit"),
    [
        (attribute_tables, "MAX_ROWS"),
        (tables, "MAX_COLUMNS"),
        (stores, "MAX_FILE_BYTES"),
        (images, "MAX_FILE_BYTES"),
        (images, "MAX_PIXELS"),
    ],
)
def test_limits(data, monkeypatch, module, limit):
    monkeypatch.setattr(module, limit, 2)
    with pytest.raises(InputError, match=r"limit (is|of) 2"):
        read(data)


@pytest.mark.parametrize("size", [0, 1025])
def test_image_size_is_checked(data, size):
    with pytest.raises(InputError, match="image_size"):
        read(data, image_size=size)


@pytest.mark.parametrize(
    ("field", "value"),
    [
        ("images", np.zeros((3, 4, 5, 3), np.uint8)),
        ("images", np.zeros((3, 4, 4, 3))),
        ("values", np.zeros((2, 2), bool)),
        ("names", ("x", "x")),
        ("categories", np.array([0, 2])),
        ("image_split", np.array([0, 1, 3], np.int8)),
        ("attribute_split", np.zeros(3, np.int8)),
    ],
)
def test_the_record_checks_its_fields(data, field, value):
    with pytest.raises(InputError, match=f"^{field} must"):
        dataclasses.replace(read(data), **{field: value})


@pytest.mark.parametrize("form", ["{:.18e}", "{},00", "{:+}"])
def test_numbers_in_any_format(data, form):
    no, yes, test = map(form.format, range(3))
    (data / "attributes.csv").write_text(f"file;x;y\na.png;{yes};{no}\n")
    (data / "partition.csv").write_text(f"file;split\na.png;{test}\n")
    result = read(data)
    assert (result.values.tolist(), result.image_split.tolist()) == ([[True, False]], [2])


def test_an_accent_matches_in_either_unicode_form(data):
    (data / "attributes.csv").write_text(TABLE.replace("dark", "ray\xe9"), "utf-8")
    assert read(data, attributes=["raye\u0301"]).names == ("ray\xe9",)


def test_another_split_leaves_the_real_test_attributes_unseen():
    faces = draw_faces(50, image_size=16)
    splits = np.int8([2, 1] + [0] * (len(faces.names) - 2))
    other = hold_out(dataclasses.replace(faces, attribute_split=splits), faces.names[3:5])
    assert other.names == faces.names[1:]
    assert other.attribute_split[:5].tolist() == [0, 0, 2, 2, 0]
    np.testing.assert_array_equal(other.values, faces.values[:, 1:])
    with pytest.raises(InputError, match="no attribute 'spam'"):
        hold_out(faces, ["spam"])


def test_episodes_hold_the_features_of_the_images_that_they_would_have_held():
    faces = draw_faces(1500, image_size=16)
    featured = dataclasses.replace(faces, features=np.float32(faces.images.mean((1, 2)) / 255))
    pixels, features = (
        jax.jit(attribute_episodes(each, "train", new_attributes=False))(jax.random.key(0))
        for each in (faces, featured)
    )
    np.testing.assert_allclose(features.query.x, pixels.query.x.mean((1, 2)), atol=1e-5)
