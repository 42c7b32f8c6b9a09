"""Data prepared by tensorflow-datasets, read without TensorFlow and without the network."""

import json
import re
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import numpy as np
from numpy.typing import NDArray
from tqdm.auto import tqdm

from metalearn._extras import import_extra
from metalearn.data.cache import cached_file
from metalearn.data.celeba import celeba_groups
from metalearn.data.images import EncodedImages
from metalearn.data.layouts import Listing
from metalearn.data.stores import Folder

_SPLITS = ("train", "validation", "test")
_BATCH = 1_024


class Prepared(NamedTuple):
    """Some splits of a prepared data set, one after another.

    Attributes:
        images: The `image` feature of the `N` records.
        features: TFDS's description of a record.
        counts: The number of records in each split that is present.
        records: Yields each record's name and its undecoded features.
    """

    images: EncodedImages
    features: Any
    counts: dict[str, int]
    records: Callable[[], Iterator[tuple[str, Any]]]


def open_prepared(data_dir: Path, name: str, splits: Sequence[str]) -> Prepared | None:
    """The newest data set called `name` at or under `data_dir`, or None if there is none."""
    folder = _prepared_folder(data_dir, name)
    if folder is None:
        return None
    tfds = import_extra("tfds", "tensorflow_datasets")
    for lazily_imported in ("importlib_resources", "array_record"):
        import_extra("tfds", lazily_imported)
    tf_example_pb2 = import_extra("tfds", "tensorflow_datasets.proto").tf_example_pb2

    # Unlike `tfds.data_source(name)`, this never prepares, downloads or looks for a bucket.
    try:
        builder = tfds.builder_from_directory(folder)
    except Exception as error:  # Those of its JSON and protobuf parsers share no other base.
        raise ValueError(f"cannot read the description of {folder}: {error}") from error
    present = builder.info.splits
    counts = {split: present[split].num_examples for split in splits if split in present}
    if not (length := sum(counts.values())):
        raise FileNotFoundError(f"no images found in {folder}")
    stamps = sorted(f"{path}:{stamp}" for path, stamp in Folder(folder).stamps().items())

    def records() -> Iterator[tuple[str, Any]]:
        for split, count in counts.items():
            try:
                source = builder.as_data_source(
                    split,
                    file_format="array_record",
                    # The other methods decode every JPEG in full, or import TensorFlow.
                    deserialize_method=tfds.decode.DeserializeMethod.RAW_BYTES,
                )
                for start in range(0, count, _BATCH):
                    batch = source.__getitems__(range(start, min(start + _BATCH, count)))
                    for index, raw in enumerate(batch, start):
                        example = tf_example_pb2.Example.FromString(raw)
                        yield f"{split}[{index}] in {folder}", example.features.feature
            except (OSError, RuntimeError, IndexError, ValueError) as error:
                raise ValueError(f"cannot read the {split} split of {folder}: {error}") from error

    def read_images() -> Iterator[tuple[str, bytes]]:
        return ((name, record["image"].bytes_list.value[0]) for name, record in records())

    images = EncodedImages(folder, length, stamps, read_images)
    return Prepared(images, builder.info.features, counts, records)


def list_tfds(data_dir: Path, cache: Path) -> Listing | None:
    """The newest prepared `celeb_a` at or under `data_dir`, or None if there is none."""
    prepared = open_prepared(data_dir, "celeb_a", _SPLITS)
    if prepared is None:
        return None
    images, features, counts, records = prepared
    folder, length, stamps, _ = images
    names = tuple(sorted(features["attributes"].keys()))

    def write_values(file: BinaryIO) -> None:
        keys = [f"attributes/{name}" for name in names]
        values = np.empty((length, len(names)), bool)
        progress = tqdm(records(), "Reading attributes", len(values), unit="image", delay=1)
        for row, (_, record) in enumerate(progress):
            values[row] = [record[key].int64_list.value[0] for key in keys]
        np.save(file, values)

    def read_values() -> NDArray[np.bool_]:
        size = length * len(names)
        return np.load(cached_file(cache, folder, "values.npy", stamps, size, write_values))

    return Listing(
        images,
        names,
        read_values,
        celeba_groups(str(folder), names),
        np.repeat([_SPLITS.index(split) for split in counts], [*counts.values()]).astype(np.int8),
    )


def _prepared_folder(data_dir: Path, name: str) -> Path | None:
    prepared = [
        info.parent
        for pattern in ("", "*/", f"{name}/*/")
        for info in data_dir.glob(f"{pattern}dataset_info.json")
        if not info.parent.name.startswith("incomplete") and _name(info) == name
    ]
    readable = [folder for folder in prepared if any(folder.glob("*.array_record*"))]
    if prepared and not readable:
        raise ValueError(
            f"{prepared[0]} has no array_record files, and TFRecord files need TensorFlow. "
            f"Prepare it in another folder with `tfds build {name} --file_format=array_record "
            "--data_dir=...`, or use the original files"
        )
    return max(readable, key=lambda f: [int(n) for n in re.findall(r"\d+", f.name)], default=None)


def _name(info: Path) -> str | None:
    try:
        stated = json.loads(info.read_bytes())
    except (ValueError, RecursionError) as error:
        raise ValueError(f"{info} is not valid JSON: {error}") from None
    return stated.get("name") if isinstance(stated, dict) else None
