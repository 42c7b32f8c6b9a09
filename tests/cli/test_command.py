"""What holds for the command as a whole."""

import io
import subprocess
import sys

import click
import pytest

from metalearn import cli
from metalearn.__main__ import main


def run(monkeypatch, *arguments):
    monkeypatch.setattr(sys, "argv", ["metalearn", *arguments])
    with pytest.raises(SystemExit) as stop:
        main()
    return stop.value.code


def test_only_the_subcommand_that_uses_an_extra_needs_it(monkeypatch, capsys):
    for module in ("flask", "waitress", "transformers", "safetensors", "metalearn.cli.feedback"):
        monkeypatch.setitem(sys.modules, module, None)
    assert run(monkeypatch, "--help") == 0
    assert "feedback" in capsys.readouterr().out
    assert "pip install '.[feedback]'" in run(monkeypatch, "feedback", "--help")
    assert run(monkeypatch, "unknown") == 2


@pytest.mark.parametrize(
    ("encoding", "shown"), [("cp1252", b"\xb1 \\u732b"), ("ascii", b"\\xb1 \\u732b")]
)
def test_redirected_output_escapes_what_its_encoding_lacks(monkeypatch, encoding, shown):
    command = click.Command("say", callback=lambda: print("± 猫", flush=True))
    monkeypatch.setattr(cli.main, "get_command", lambda *_: command)
    monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(written := io.BytesIO(), encoding))
    assert run(monkeypatch, "say") == 0
    assert written.getvalue().strip() == shown


def test_an_import_does_not_load_the_models_libraries(tmp_path):
    (tmp_path / "q.csv").write_text("id,code,slow\na,print(1),yes\n")
    program = (
        "import sys; from metalearn.cli import main;"
        "main(['feedback', 'import', 'course', 'q.csv'], standalone_mode=False);"
        "print(sorted({'jax', 'sklearn', 'transformers'} & set(sys.modules)))"
    )
    output = subprocess.check_output([sys.executable, "-c", program], cwd=tmp_path, text=True)
    assert (output.startswith("q: 1 new"), output.splitlines()[-1]) == (True, "[]")
