"""The manual's examples run, its commands exist, and its reference is whole.

`make docs` checks the links between its pages.
"""

import functools
import importlib
import inspect
import re
import runpy
import shlex
import subprocess
import sys
from pathlib import Path

import click
import pytest
from bs4 import BeautifulSoup

import metalearn
from metalearn import cli

ROOT = Path(__file__).parents[1]
PAGES = ["README.md", *sorted(p.relative_to(ROOT).as_posix() for p in ROOT.glob("docs/**/*.md"))]

# The examples of any other page run under `make test-scripts`.
QUICK = {"own-model", "new-learner", "rubric-data"}
DOWNLOADING = {"prototransformer", "classify", "backbones", "roberta", "courses"}

MAKE_ARGS = {"bench": "-m benchmarks.speed", "accelerator": "-m benchmarks.accelerator"}


def read(page):
    return (ROOT / page).read_text("utf-8")


def blocks(page, language):
    """The page's code, apart from a block under a comment `<!-- not run: why -->`."""
    fence = rf"(<!-- not run: [^\n]+ -->\s+)?^( *)```{language}\n(.*?)^ *```"
    return [
        re.sub(f"(?m)^{indent}", "", code)
        for skipped, indent, code in re.findall(fence, read(page), re.DOTALL | re.MULTILINE)
        if not skipped
    ]


def marked(page):
    path = Path(page)
    if path.parent.name == "tutorials" or path.stem not in QUICK | DOWNLOADING:
        return pytest.param(page, marks=pytest.mark.scripts)
    return pytest.param(page, marks=pytest.mark.hub if path.stem in DOWNLOADING else ())


@pytest.mark.parametrize("page", [marked(page) for page in PAGES if blocks(page, "python")])
def test_the_examples_run(page, tmp_path, monkeypatch):
    """A tutorial leaves its picture in `tmp_path`, from where docs/images/ takes it."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MPLBACKEND", "agg")
    Path("example.py").write_text("\n".join(blocks(page, "python")), "utf-8")
    runpy.run_path("example.py")
    if "tutorials" in page:
        shown = set(re.findall(r"\]\(\.\./images/(.+?)\)", read(page)))
        assert shown == {path.name for path in tmp_path.glob("*.png")}


def commands(page):
    """The words of each shell command, with the page's variables filled in."""
    text = "".join(blocks(page, "sh")).replace("\\\n", " ")
    for name, value in re.findall(r'^(\w+)="(.*)"$', text, re.MULTILINE):
        text = text.replace(f"${name}", value)
    return [shlex.split(line, comments=True) for line in re.split(r"\n|&&", text) if line.strip()]


def flags(words):
    return {word.split("=")[0] for word in words if re.match(r"--\w", word)}


@functools.cache
def script_flags(script):
    """What a script's own help lists. Some benchmarks need PyTorch to start, so they are read."""
    if script.startswith("benchmarks/"):
        return {f"--{name}" for name in re.findall(r'DEFINE_\w+\(\s*"(\w+)"', read(script))}
    result = subprocess.run(
        [sys.executable, *script.split(), "--helpfull"],
        cwd=ROOT,
        capture_output=True,
        encoding="utf-8",
    )
    listed = re.findall(
        r"^ +(?:-\S+,)?--(\[no\])?(\w+):", result.stdout + result.stderr, re.MULTILINE
    )
    assert listed, result.stderr
    return {f"--{name}" for _, name in listed} | {f"--no{name}" for no, name in listed if no}


def plugin_flags(page, words):
    """A plugin's settings are flags too. They are typed arguments in the page's own examples."""
    code = "".join(blocks(page, "python")) if "--plugin" in flags(words) else ""
    return {f"--{name}" for name in re.findall(r"(\w+): \w", code)}


def script_calls(words):
    """Each script that a command runs, with the words that it is given."""
    if words[:1] == ["make"] and words[1] in MAKE_ARGS:
        given = [part for word in words[2:] for part in word.removeprefix("ARGS=").split()]
        yield MAKE_ARGS[words[1]], given
    starts = [i for i, word in enumerate(words) if re.match(r"(experiments|benchmarks)/", word)]
    for start, end in zip(starts, [*starts[1:], None], strict=False):
        script, *given = words[start:end]
        if "--" in given:  # The rest goes to each run of a table.
            given, rest = given[: given.index("--")], given[given.index("--") :]
            runs = "prototransformer" if "ablations" in script else "vmaml_celeba"
            if "--table=regression" in given:
                runs = "vmaml_regression"
            if any(re.match("--table=.*/(cifar|mini_imagenet)", word) for word in given):
                runs = "few_shot"
            yield f"experiments/{runs}.py", rest
        yield script, given


@pytest.mark.scripts
def test_the_scripts_have_the_flags_that_commands_give_them():
    calls = [(page, *call) for page in PAGES for c in commands(page) for call in script_calls(c)]
    assert calls
    assert not [
        (page, script, flag)
        for page, script, words in calls
        if flags(words)
        for flag in flags(words) - script_flags(script) - plugin_flags(page, words)
    ]


@pytest.mark.parametrize("page", [page for page in PAGES if commands(page)])
def test_commands_name_files_targets_and_options_that_exist(page):
    for words in filter(None, commands(page)):
        for path in re.findall(r"\b(?:experiments|benchmarks)/[\w/.]+", " ".join(words)):
            assert (ROOT / path).exists()
        if words[0] == "make":
            assert f"\n{words[1]}:" in read("Makefile")
        if words[0] == "metalearn":
            command, rest = cli.main, words[1:]
            while isinstance(command, click.Group):
                command = command.get_command(click.Context(command), rest.pop(0))
            assert command, words
            options = {name for p in command.params for name in (*p.opts, *p.secondary_opts)}
            assert flags(rest) <= options | {"--help"}


def test_the_readme_links_to_files_and_headings():
    links = re.findall(r"\]\((?!http)([^)#]+)#?([^)]*)\)", read("README.md"))
    assert links
    for path, anchor in links:
        assert (ROOT / path).exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", read(path).lower(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h).replace(" ", "-") for h in headings]


def test_the_citation_has_the_packages_version():
    (version,) = re.findall(r"^version = (.+)", read("setup.cfg"), re.MULTILINE)
    assert f"\nversion: {version}\n" in read("CITATION.cff")


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    folder = tmp_path_factory.mktemp("site")
    build = [sys.executable, "-m", "mkdocs", "build", "--quiet", "--no-strict", "--site-dir"]
    subprocess.run([*build, folder], cwd=ROOT, check=True)
    return [BeautifulSoup(p.read_text("utf-8"), "html.parser") for p in folder.rglob("*.html")]


@pytest.mark.scripts
def test_the_reference_has_every_public_name(site):
    shown = {heading["id"] for page in site for heading in page.select("h2.doc-heading")}
    top = {name: getattr(metalearn, name) for name in metalearn.__all__}
    packages = {name for name, value in top.items() if inspect.ismodule(value)} | {"cli"}
    below = {}
    for package in (importlib.import_module(f"metalearn.{name}") for name in packages):
        below |= {f"{package.__name__}.{name}": getattr(package, name) for name in package.__all__}
    # A name such as `metalearn.train` stands once, under its package.
    own = {
        name for name in top.keys() - packages if all(top[name] is not v for v in below.values())
    }
    assert {*below, *(f"metalearn.{name}" for name in own)} - shown == set()


@pytest.mark.scripts
def test_the_site_loads_nothing_from_other_hosts(site):
    loaded = {t.get("src") or t["href"] for page in site for t in page.select("[src], link[href]")}
    assert loaded
    assert not [address for address in loaded if "//" in address]
