#!/usr/bin/env python3
"""The time and the peak memory of `metalearn classify`, on drawn faces or on a table of texts.

benchmarks/classify_scale.py --images=2000,20000
benchmarks/classify_scale.py --images= --texts=3000,12000 --intents=clinc150.csv
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pandas as pd
from absl import app, flags
from PIL import Image

from metalearn import data

FLAGS = flags.FLAGS
flags.DEFINE_list("images", ["2000"], "The numbers of images to classify.")
flags.DEFINE_list("texts", [], "The numbers of texts to classify.")
flags.DEFINE_string("intents", None, "Their source: a CSV file with part, text and label.")
flags.DEFINE_integer("side", 500, "The side of the files' pictures in pixels.", 16)
flags.DEFINE_integer("image_size", None, "The command's flag. Default: its own.")

DISTINCT = 100
"""The other files are links to these. The command decodes and embeds each one all the same."""


def write_images(folder: Path, count: int) -> list[str]:
    """Returns the command's arguments."""
    files = [folder / "others" / f"{i}.jpg" for i in range(count)]
    examples = [folder / "examples" / str(i % 4) / f"{i}.jpg" for i in range(20)]
    drawn = examples + files[:DISTINCT]
    for file, face in zip(drawn, data.draw_faces(len(drawn), image_size=96).images, strict=True):
        file.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(face).resize((FLAGS.side, FLAGS.side)).save(file, quality=90)
    for i in range(DISTINCT, count):
        files[i].hardlink_to(files[i % DISTINCT])
    return ["examples", "others", *[f"--image_size={FLAGS.image_size}"] * bool(FLAGS.image_size)]


def write_texts(folder: Path, count: int) -> list[str]:
    """Five examples of each class. Texts beyond the file's own are numbered, so they differ."""
    table = pd.read_csv(Path(FLAGS.intents).expanduser())
    texts = table["text"][table["part"].isin(["test", "validation"])].sample(frac=1, random_state=0)
    rest = [f"{texts.iloc[i % len(texts)]} {i // len(texts) or ''}" for i in range(count)]
    rows = pd.concat([table[table["part"] == "five"], pd.DataFrame({"text": rest})])
    rows[["text", "label"]].to_csv(folder / "texts.csv", index=False)
    return ["texts.csv"]


def main(argv: list[str]) -> None:
    if FLAGS.texts and not FLAGS.intents:
        raise app.UsageError("--texts needs --intents")
    runs = [("images", write_images, int(count)) for count in FLAGS.images]
    for kind, write, count in runs + [("texts", write_texts, int(n)) for n in FLAGS.texts]:
        with tempfile.TemporaryDirectory() as folder:
            command = [sys.executable, "-m", "metalearn", "classify", "--output=out.csv"]
            command += write(Path(folder), count)
            cold = os.environ | {"METALEARN_CACHE": folder}  # Compiling is part of the time.
            start = time.perf_counter()
            with subprocess.Popen(command, cwd=folder, env=cold, stdout=subprocess.DEVNULL) as run:
                _, status, used = os.wait4(run.pid, 0)
            if status:
                sys.exit("The command failed")
            peak = used.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
            print(
                f"{count:,} {kind}: {time.perf_counter() - start:.0f} s, "
                f"{used.ru_utime + used.ru_stime:.0f} s of CPU, a peak of {peak:.0f} MiB",
                flush=True,
            )


if __name__ == "__main__":
    app.run(main)
