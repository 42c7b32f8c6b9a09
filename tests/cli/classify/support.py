"""Drawing examples, and running `metalearn classify` on them."""

import csv
import sys
from pathlib import Path

import numpy as np
from click.testing import CliRunner
from PIL import Image

from metalearn import cli

COLOURS = {"red": (220, 0, 0), "green": (0, 220, 0), "yellow": (220, 220, 0), "black": (0, 0, 0)}


def draw(path, colour, seed=0):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    noise = np.random.default_rng(seed).integers(0, 20, (20, 30, 3))
    Image.fromarray(np.uint8(noise + np.full((20, 30, 3), COLOURS[colour]))).save(path)


def draw_examples(**classes):
    for name, (colour, count) in classes.items():
        for i in range(count):
            draw(f"examples/{name}/{i}.png", colour, i)


def run(*arguments):
    return CliRunner().invoke(cli.main, ["classify", "--output=out.csv", *map(str, arguments)])


def written(*arguments):
    result = run(*arguments)
    assert result.exit_code == 0, (result.output, result.exception)
    with Path("out.csv").open(encoding="utf-8-sig", newline="") as file:
        return list(csv.reader(file)), result


def is_private(path):
    return sys.platform == "win32" or Path(path).stat().st_mode & 0o777 == 0o600


def refusal(*arguments):
    result = run(*arguments)
    assert isinstance(result.exception, SystemExit), result.exception
    return f"{result.exception.code} {result.stderr}"
