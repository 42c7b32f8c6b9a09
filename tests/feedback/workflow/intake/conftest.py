import pytest

from metalearn import feedback as fb

from .support import Desk


@pytest.fixture
def desk(tmp_path):
    with fb.Course(tmp_path / "course", create=True) as course:
        course.rows("PRAGMA synchronous = OFF")
        yield Desk(course, tmp_path)
