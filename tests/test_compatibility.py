"""What release 0.1.0 made public still exists: names, arguments, flags and routes.

`release_0_1_0.json` is what this file printed, when run as a program, at commit 0f364c6. It is
never made again. Anything may be added, so long as a call written against it means the same.
"""

import contextlib
import enum
import importlib
import inspect
import io
import json
import pkgutil
import re
import sys
import tempfile
from pathlib import Path
from unittest import mock

import pytest
from absl import flags

from metalearn.__main__ import main
from metalearn.feedback import Course
from metalearn.feedback.web.app import create_app

ROOT = Path(__file__).parents[1]
EXPERIMENTS = ROOT / "experiments"
RECORD = Path(__file__).with_name("release_0_1_0.json")


def released(part):
    return json.loads(RECORD.read_text("utf-8"))[part]


def describe(name):
    """A function's or a class's arguments as a list, a constant's items as a dict, or else None."""
    thing = pkgutil.resolve_name(name)
    if isinstance(thing, enum.EnumType):
        return {key: member.value for key, member in thing.__members__.items()}
    if isinstance(thing, tuple):
        return {item: index for index, item in enumerate(thing)}
    if not getattr(thing, "__module__", "").startswith("metalearn"):
        return None
    from_flax = ("parent", "name") if hasattr(thing, "parent") else ()
    parts = []
    for key, p in inspect.signature(thing).parameters.items():
        if key in ("self", *from_flax):
            continue
        if p.kind is p.KEYWORD_ONLY and not any(part.startswith("*") for part in parts):
            parts.append("*")
        stars = {p.VAR_POSITIONAL: "*", p.VAR_KEYWORD: "**"}.get(p.kind, "")
        default = getattr(p.default, "__name__", None) or repr(p.default)
        parts.append(stars + key + ("" if p.default is p.empty else f"={default}"))
    return parts


def accepts_every_call(new, old):
    """Whether arguments `new` take each call that `old` took, with the same defaults."""

    def names(parts):
        return [part.partition("=")[0] for part in parts]

    def positional(parts):
        first_star = next((i for i, part in enumerate(parts) if part[0] == "*"), None)
        return names(parts[:first_star])

    in_order = positional(new)[: len(positional(old))] == positional(old)
    kept = all(part in (*new, *names(new), "*") for part in old)
    optional = all("=" in part or part[0] == "*" or part in old for part in new)
    return in_order and kept and optional


def script_flags(script):
    """Each flag of an experiment with its default, and then its choices if it has any."""
    modules = [path.stem for path in EXPERIMENTS.glob("*.py")]
    with (
        mock.patch.object(sys, "path", [str(EXPERIMENTS), *sys.path]),
        mock.patch.object(sys, "argv", [f"{script}.py"]),
    ):
        try:
            own = importlib.import_module(script).FLAGS
            found = [f for module in modules for f in own.get_flags_for_module(module)]
            return {f.name: [f.default, *getattr(f.parser, "enum_values", ())] for f in found}
        finally:  # The scripts share absl's one registry, and define some flags of the same name.
            for module in modules:
                sys.modules.pop(module, None)
                for flag in flags.FLAGS.get_flags_for_module(module):
                    delattr(flags.FLAGS, flag.name)


def command_flags(command):
    """The flags that a command's help lists."""
    with (
        mock.patch.object(sys, "argv", [*command.split(), "--help"]),
        contextlib.redirect_stdout(io.StringIO()) as shown,
        pytest.raises(SystemExit) as stop,
    ):
        main()
    assert not stop.value.code
    return sorted(set(re.findall(r"--\w+", shown.getvalue())))


def routes(folder):
    """Each route of the web app, such as "GET /s/<>"."""
    with Course(Path(folder, "course"), create=True) as course:
        app = create_app(course, use_model=False)
        app.extensions["site"].worker.close()
    return sorted(
        f"{method} {re.sub('<.*?>', '<>', rule.rule)}"
        for rule in app.url_map.iter_rules()
        for method in rule.methods - {"HEAD", "OPTIONS"}
    )


def test_public_names_keep_their_arguments():
    broken = {}
    for name, old in released("names").items():
        package, _, path = name.partition(":")
        assert path.split(".")[0] in importlib.import_module(package).__all__
        new = describe(name)
        if name == "metalearn.feedback:grade":  # It now adds that promise only if it is asked to.
            new = [part.replace("precision=None", "precision=0.9") for part in new]
        if isinstance(old, dict) and not old.items() <= new.items():
            broken[name] = old, new
        if isinstance(old, list) and not accepts_every_call(new, old):
            broken[name] = old, new
    assert not broken


@pytest.mark.parametrize(
    ("new", "accepted"),
    [
        ("a b=1 * c=2", True),
        ("a=0 b=1 d=3 c=2 * e=4", True),
        ("a d=3 b=1 * c=2", False),
        ("a * b=1 c=2", False),
        ("a b=5 * c=2", False),
        ("a b * c=2", False),
        ("a b=1", False),
        ("a b=1 * c=2 d", False),
    ],
)
def test_only_additions_count_as_compatible(new, accepted):
    assert accepts_every_call(new.split(), ["a", "b=1", "*", "c=2"]) == accepted


def test_the_experiments_keep_their_flags():
    for script, old in released("scripts").items():
        new = script_flags(script)
        for name, (default, *choices) in old.items():
            assert new[name][0] == default, f"{script} --{name}"
            # A flag that lists no choices takes any string.
            assert set(choices) <= set(new[name][1:] or choices), f"{script} --{name}"


def test_the_command_keeps_its_flags():
    for command, old in released("commands").items():
        assert set(old) <= set(command_flags(command)), command


def test_the_web_app_keeps_its_routes(tmp_path):
    assert set(released("routes")) <= set(routes(tmp_path))


def print_record():
    names = []
    for section in (ROOT / "docs/api.md").read_text("utf-8").split("\n## `")[1:]:
        found = re.findall(r"^### `(\w+)`|^```text\n(\w+\.\w+)", section, re.MULTILINE)
        names += [f"{section.partition('`')[0]}:{name or method}" for name, method in found]
    scripts = [p.stem for p in sorted(EXPERIMENTS.glob("*.py")) if "__main__" in p.read_text()]
    verbs = "grade", "demo", "import", "predict", "serve", "release", "export", "train"
    commands = [f"metalearn feedback {verb}" for verb in verbs]
    parts = {
        "names": {name: describe(name) for name in names},
        "scripts": {script: script_flags(script) for script in scripts},
        "commands": {command: command_flags(command) for command in commands},
    }
    print("{")
    for part, entries in parts.items():
        lines = (f'  "{key}": {json.dumps(value)}' for key, value in entries.items())
        print(f'"{part}": {{', ",\n".join(lines), "},", sep="\n")
    with tempfile.TemporaryDirectory() as folder:
        print(f'"routes": {json.dumps(routes(folder))}\n}}')


if __name__ == "__main__":
    print_record()
