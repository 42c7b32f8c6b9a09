"""`metalearn classify`."""

import sys
from pathlib import Path
from typing import Any

import click
from tqdm import tqdm

from metalearn._io.cache import keep_compiled_programs
from metalearn.classify.features import BACKBONE, ENCODER, ImageFeatures, TextFeatures
from metalearn.classify.images import ImageJob
from metalearn.classify.outcome import writable
from metalearn.classify.texts import classify_table

_FLAGS = {
    "a table": ("encoder", "text_column", "label_column"),
    "images without --model": ("report", "backbone", "image_size"),
    "images with --model": ("report", "model", "label", "positive", "image_size"),
}


@click.command("classify")
@click.argument("labelled", metavar="LABELLED|TABLE")
@click.argument("unlabelled", required=False)
@click.option("--output", required=True, help="The CSV file to write.")
@click.option("--report", help="Images: an HTML page of hypotheses, and where they disagree.")
@click.option("--model", help="Images: a trained model's work directory, such as VMAML's.")
@click.option("--label", help="With --model: the weak label, as names with commas between.")
@click.option("--positive", help="With --model: the class that has the attribute.")
@click.option("--backbone", help=f"Images: a DINOv2 or ViT.  [default: {BACKBONE}]")
@click.option("--image_size", type=int, help="Images: their side in pixels.  [default: 10 patches]")
@click.option("--encoder", help=f"Table: a BERT or RoBERTa.  [default: {ENCODER}]")
@click.option("--text_column", help="Table: the column of texts.  [default: text]")
@click.option("--label_column", help="Table: the column of labels.  [default: label]")
def command(labelled: str, unlabelled: str | None, output: str, **flags: Any) -> None:
    """Classify your images or texts, from a few labelled examples.

    LABELLED has a folder of images for each class, and UNLABELLED has the images to classify.
    Either may be a zip. Or give a TABLE with `text` and `label` columns: the blank labels are
    predicted. Five images or eight texts a class are enough to start.
    """
    _check_flags(unlabelled, flags)
    source, csv = Path(labelled).expanduser(), writable(output, [".csv"], labelled)
    report = writable(flags["report"], [".html", ".htm"]) if flags["report"] else None
    keep_compiled_programs()

    if unlabelled is None:
        outcome = classify_table(
            source,
            csv,
            TextFeatures(flags["encoder"] or ENCODER, progress=sys.stderr.isatty()),
            text_column=flags["text_column"] or "text",
            label_column=flags["label_column"] or "label",
            warn=_warn,
        )
    else:
        job = ImageJob(source, Path(unlabelled).expanduser(), csv, report, _warn)
        size = flags["image_size"]
        if flags["model"]:
            label = flags["label"].split(",") if flags["label"] else []
            model = Path(flags["model"]).expanduser()
            outcome = job.with_model(model, label, flags["positive"], size)
        else:
            features = ImageFeatures(flags["backbone"] or BACKBONE, image_size=size)
            outcome = job.with_features(features)
    print(*outcome.summary(), sep="\n")
    print(f"Wrote {csv}" + (f" and {report}" if report else ""))


def _check_flags(unlabelled: str | None, flags: dict[str, Any]) -> None:
    """Refuses a flag that would do nothing."""
    table, plain, with_model = _FLAGS
    use = table if unlabelled is None else with_model if flags["model"] else plain
    for name, value in flags.items():
        if value is not None and name not in _FLAGS[use]:
            raise click.UsageError(f"--{name} does not apply to {use}")


def _warn(message: str) -> None:
    tqdm.write(message, sys.stderr)
