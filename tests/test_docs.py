"""The examples in the manual run, and their assertions hold."""

import re
import runpy
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGES = [
    "README.md",
    "docs/learners.md",
    "docs/own-model.md",
    "docs/new-learner.md",
    "docs/training.md",
    "docs/scaling.md",
    "docs/rubric-data.md",
    pytest.param("docs/prototransformer.md", marks=pytest.mark.hub),
    pytest.param("docs/roberta.md", marks=pytest.mark.hub),
    pytest.param("docs/courses.md", marks=pytest.mark.hub),
]


@pytest.mark.parametrize("page", PAGES)
def test_the_examples_run(page, tmp_path, monkeypatch):
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / page).read_text("utf-8"), re.DOTALL)
    assert blocks
    monkeypatch.chdir(tmp_path)
    (tmp_path / "example.py").write_text("\n".join(blocks), "utf-8")
    runpy.run_path("example.py")
