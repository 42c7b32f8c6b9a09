#!/usr/bin/env python3
"""The time and the peak memory of `metalearn classify`, on drawn faces saved as JPEG files.

benchmarks/classify_scale.py --images=2000,20000
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from absl import app, flags
from PIL import Image

from metalearn import data

FLAGS = flags.FLAGS
flags.DEFINE_list("images", ["2000"], "The numbers of images to classify.")
flags.DEFINE_integer("side", 500, "The side of the files' pictures in pixels.", 16)
flags.DEFINE_integer("image_size", None, "The command's flag. Default: its own.")

DISTINCT = 100
"""The other files are links to these. The command decodes and embeds each one all the same."""


def write_images(folder: Path, count: int) -> None:
    files = [folder / "others" / f"{i}.jpg" for i in range(count)]
    examples = [folder / "examples" / str(i % 4) / f"{i}.jpg" for i in range(20)]
    drawn = examples + files[:DISTINCT]
    for file, face in zip(drawn, data.draw_faces(len(drawn), image_size=96).images, strict=True):
        file.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(face).resize((FLAGS.side, FLAGS.side)).save(file, quality=90)
    for i in range(DISTINCT, count):
        files[i].hardlink_to(files[i % DISTINCT])


def main(argv: list[str]) -> None:
    for count in map(int, FLAGS.images):
        with tempfile.TemporaryDirectory() as folder:
            write_images(Path(folder), count)
            command = [sys.executable, "-m", "metalearn", "classify", "examples", "others"]
            command += ["--output=out.csv"]
            command += [f"--image_size={FLAGS.image_size}"] if FLAGS.image_size else []
            cold = os.environ | {"METALEARN_CACHE": folder}  # Compiling is part of the time.
            start = time.perf_counter()
            with subprocess.Popen(command, cwd=folder, env=cold, stdout=subprocess.DEVNULL) as run:
                _, status, used = os.wait4(run.pid, 0)
            if status:
                sys.exit("The command failed")
            peak = used.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
            print(
                f"{count:,} images: {time.perf_counter() - start:.0f} s, "
                f"{used.ru_utime + used.ru_stime:.0f} s of CPU, a peak of {peak:.0f} MiB",
                flush=True,
            )


if __name__ == "__main__":
    app.run(main)
