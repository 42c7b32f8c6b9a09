import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from metalearn._io import atomic
from metalearn._io.atomic import replacing, write_atomically
from metalearn._io.cache import cached_file


def test_a_failed_write_keeps_the_old_content_and_names_the_file_at_fault(tmp_path):
    write_atomically(path := tmp_path / "kept", b"old")
    with pytest.raises(FileNotFoundError, match="absent"), replacing(path) as file:
        file.write((tmp_path / "absent").read_bytes())
    assert (list(tmp_path.iterdir()), path.read_bytes()) == ([path], b"old")
    with pytest.raises(FileNotFoundError, match=r"nowhere.new'"):
        write_atomically(tmp_path / "nowhere/new", b"")


KILLED_WRITER = """
import os, pathlib, runpy, sys
with runpy.run_path(sys.argv[1])["replacing"](pathlib.Path(sys.argv[2])) as file:
    os.kill(os.getpid(), 9)
"""


def test_the_next_write_clears_what_a_killed_process_left(tmp_path):
    write_atomically(path := tmp_path / "kept", b"old")
    subprocess.run([sys.executable, "-c", KILLED_WRITER, atomic.__file__, path], check=False)
    assert (len(list(tmp_path.iterdir())), path.read_bytes()) == (2, b"old")
    write_atomically(path, b"new")
    assert (list(tmp_path.iterdir()), path.read_bytes()) == ([path], b"new")


def test_writers_of_one_path_do_not_mix(tmp_path):
    def write(letter):
        with replacing(tmp_path / "kept") as file:
            for _ in range(50):
                file.write(bytes([letter]))
                file.flush()
        return (tmp_path / "kept").read_bytes()

    with ThreadPoolExecutor(4) as pool:
        seen = list(pool.map(write, range(60)))
    assert all(content == content[:1] * 50 and content for content in seen)
    assert list(tmp_path.iterdir()) == [tmp_path / "kept"]


def test_the_cache_clears_what_a_killed_process_left(tmp_path):
    def build(stamp):
        return cached_file(tmp_path, tmp_path, "x", [stamp], 1, lambda file: file.write(b"x"))

    first = build("a")
    half_written = first.rename(tmp_path / f".{first.name}.0123")
    assert build("b").read_bytes() == b"x"
    assert not half_written.exists()
