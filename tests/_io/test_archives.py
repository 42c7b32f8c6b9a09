import zipfile

import pytest

from metalearn import InputError
from metalearn._io import archives


def listed(path, **trust):
    with archives.open_entries(path, str(path), **trust) as entries:
        return {entry.name: entry.content(entry.name, 9) for entry in entries if entry.is_file}


@pytest.mark.parametrize("encoding", ["utf-8", "cp437"], ids=["mac", "windows"])
def test_names_in_a_zip_that_states_no_encoding(tmp_path, encoding):
    name = "Müller.py".encode(encoding)
    with zipfile.ZipFile(path := tmp_path / "a.zip", "w") as archive:
        archive.writestr("#" * len(name), "x")
    path.write_bytes(path.read_bytes().replace(b"#" * len(name), name))
    assert listed(path) == listed(path, trusted=True) == {"Müller.py": b"x"}


def test_a_trusted_zip_has_no_limits(tmp_path, monkeypatch):
    monkeypatch.setattr(archives, "MAX_MEMBERS", 0)
    with zipfile.ZipFile(path := tmp_path / "a.zip", "w", zipfile.ZIP_BZIP2) as archive:
        archive.writestr("./a/b", "x")
    assert listed(path, trusted=True) == {"a/b": b"x"}
    with pytest.raises(InputError, match="more files than the limit"):
        listed(path)


def test_only_a_trusted_folder_has_its_links_followed(tmp_path):
    (tmp_path / "outside").write_text("x")
    (root := tmp_path / "set").mkdir()
    for name, target in {"a": "outside", "loop": "set", "broken": "absent"}.items():
        (root / name).symlink_to(tmp_path / target)
    assert listed(root, trusted=True) == {"a": b"x"}
    with pytest.raises(InputError, match="is a link"):
        listed(root)
