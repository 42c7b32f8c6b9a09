"""`metalearn classify`."""

import sys
from pathlib import Path
from typing import Any

import click
from tqdm import tqdm

from metalearn._io.cache import keep_compiled_programs
from metalearn.classify.estimator import FewShotClassifier
from metalearn.classify.features import BACKBONE, ENCODER, ImageFeatures, TextFeatures
from metalearn.classify.images import ImageJob
from metalearn.classify.outcome import Outcome, writable
from metalearn.classify.texts import TableJob
from metalearn.errors import InputError

_FLAGS = {
    "a table": ("save", "encoder", "prefix", "text_column", "label_column"),
    "images without --model": ("save", "report", "backbone", "image_size"),
    "images with --model": ("report", "model", "label", "positive", "image_size"),
    "a loaded classifier": ("load", "text_column", "label_column"),
}


@click.command("classify")
@click.argument("labelled", metavar="LABELLED|TABLE")
@click.argument("unlabelled", required=False)
@click.option("--output", help="The CSV file to write.")
@click.option("--save", help="A .msgpack file for the fitted classifier.")
@click.option("--load", help="Such a file. Then give only the table or the images to classify.")
@click.option("--report", help="Images: an HTML page of hypotheses, and where they disagree.")
@click.option("--model", help="Images: a trained model's work directory, such as VMAML's.")
@click.option("--label", help="With --model: the weak label, as names with commas between.")
@click.option("--positive", help="With --model: the class that has the attribute.")
@click.option("--backbone", help=f"Images: a DINOv2 or ViT.  [default: {BACKBONE}]")
@click.option("--image_size", type=int, help="Images: their side in pixels.  [default: 10 patches]")
@click.option("--encoder", help=f"Table: a BERT, RoBERTa or MPNet.  [default: {ENCODER}]")
@click.option("--prefix", help="Table: text before each row's.  [default: the encoder's own]")
@click.option("--text_column", help="Table: the column of texts.  [default: text]")
@click.option("--label_column", help="Table: the column of labels.  [default: label]")
def command(labelled: str, unlabelled: str | None, output: str | None, **flags: Any) -> None:
    """Classify your images or texts, from a few labelled examples.

    LABELLED has a folder of images for each class, and UNLABELLED has the images to classify.
    Either may be a zip. Or give a TABLE with `text` and `label` columns: the blank labels are
    predicted. Five images or eight texts a class are enough to start.
    """
    source, others = (
        Path(labelled).expanduser(),
        Path(unlabelled).expanduser() if unlabelled else None,
    )
    is_table = not (others or source.is_dir() or source.suffix.lower() == ".zip")
    _check_request(is_table, others, output, flags)
    csv = writable(output, [".csv"], labelled) if output else None
    report = writable(flags["report"], [".html", ".htm"]) if flags["report"] else None
    save = writable(flags["save"], [".msgpack"]) if flags["save"] else None
    keep_compiled_programs()

    columns = flags["text_column"] or "text", flags["label_column"] or "label"
    table, images = (
        TableJob(source, csv, *columns, _warn),
        ImageJob(source, others, csv, report, _warn),
    )
    if flags["load"]:
        outcome = _with_loaded(flags["load"], table, ImageJob(None, source, csv, None, _warn))
    elif is_table:
        encoder, progress = flags["encoder"] or ENCODER, sys.stderr.isatty()
        texts = TextFeatures(encoder, prefix=flags["prefix"], progress=progress)
        outcome = table.with_features(texts, save)
    elif flags["model"]:
        label = flags["label"].split(",") if flags["label"] else []
        model = Path(flags["model"]).expanduser()
        outcome = images.with_model(model, label, flags["positive"], flags["image_size"])
    else:
        features = ImageFeatures(flags["backbone"] or BACKBONE, image_size=flags["image_size"])
        outcome = images.with_features(features, save)
    print(*outcome.summary(), sep="\n")
    print("Wrote", " and ".join(str(file) for file in (csv, report, save) if file))


def _with_loaded(path: str, table: TableJob, images: ImageJob) -> Outcome:
    classifier = FewShotClassifier.load(path).set_params(none_label="")
    if isinstance(features := classifier.features_, TextFeatures):
        return table.with_classifier(classifier, features.set_params(progress=sys.stderr.isatty()))
    if features is None:
        raise InputError(f"{path} was saved without its features, so only Python can use it")
    if table.path.suffix.lower() in (".csv", ".tsv", ".txt", ".xlsx"):
        raise InputError(f"{path} classifies images, and {table.path} is a table")
    return images.with_classifier(classifier, features)


def _check_request(
    is_table: bool, others: Path | None, output: str | None, flags: dict[str, Any]
) -> None:
    """Refuses a flag that would do nothing, and a run that would give nothing."""
    table, plain, with_model, loaded = _FLAGS
    use = (
        loaded if flags["load"] else table if is_table else with_model if flags["model"] else plain
    )
    for name, value in flags.items():
        if value is not None and name not in _FLAGS[use]:
            raise click.UsageError(f"--{name} does not apply to {use}")
    if flags["load"] and others:
        raise click.UsageError("With --load, give only the table or the images to classify")
    if not (is_table or others or flags["load"]) and (
        output or flags["report"] or not flags["save"]
    ):
        raise click.UsageError("After the examples, give the folder of images to classify")
    if not output and (others or not flags["save"]):
        raise click.UsageError("Missing option '--output'.")


def _warn(message: str) -> None:
    tqdm.write(message, sys.stderr)
