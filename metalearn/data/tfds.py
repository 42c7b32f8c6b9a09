"""CelebA as prepared by tensorflow-datasets, read without TensorFlow and without the network."""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray
from tqdm.auto import tqdm

from metalearn.data.cache import cached_file
from metalearn.data.celeba import celeba_groups
from metalearn.data.images import EncodedImages
from metalearn.data.layouts import Listing
from metalearn.data.stores import Folder

_SPLITS = ("train", "validation", "test")
_BATCH = 1_024


def list_tfds(data_dir: Path, cache: Path) -> Listing | None:
    """The newest prepared `celeb_a` at or under `data_dir`, or None if there is none."""
    folder = _prepared_folder(data_dir)
    if folder is None:
        return None
    try:
        import tensorflow_datasets as tfds
        from tensorflow_datasets.proto import tf_example_pb2
    except ImportError as error:
        raise ImportError(
            f"{folder} was prepared by tensorflow-datasets; to read it, install metalearn's "
            "`tfds` extra: pip install '.[tfds]' in a checkout"
        ) from error

    # Unlike `tfds.data_source(name)`, this never prepares, downloads or looks for a bucket.
    builder = tfds.builder_from_directory(folder)
    names = tuple(sorted(builder.info.features["attributes"].keys()))
    splits = [split for split in _SPLITS if split in builder.info.splits]
    counts = [builder.info.splits[split].num_examples for split in splits]
    if not sum(counts):
        raise FileNotFoundError(f"no images found in {folder}")
    stamps = sorted(f"{path}:{stamp}" for path, stamp in Folder(folder).stamps().items())

    def records() -> Iterator[tuple[str, Any]]:
        for split, count in zip(splits, counts, strict=True):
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
            except (OSError, RuntimeError, IndexError) as error:
                raise ValueError(f"cannot read the {split} split of {folder}: {error}") from error

    def read_images() -> Iterator[tuple[str, bytes]]:
        return ((name, record["image"].bytes_list.value[0]) for name, record in records())

    def write_values(file: BinaryIO) -> None:
        keys = [f"attributes/{name}" for name in names]
        values = np.empty((sum(counts), len(names)), bool)
        progress = tqdm(records(), "Reading attributes", len(values), unit="image", delay=1)
        for row, (_, record) in enumerate(progress):
            values[row] = [record[key].int64_list.value[0] for key in keys]
        np.save(file, values)

    def read_values() -> NDArray[np.bool_]:
        size = sum(counts) * len(names)
        return np.load(cached_file(cache, folder, "values.npy", stamps, size, write_values))

    return Listing(
        EncodedImages(folder, sum(counts), stamps, read_images),
        names,
        read_values,
        celeba_groups(str(folder), names),
        np.repeat([_SPLITS.index(split) for split in splits], counts).astype(np.int8),
    )


def _prepared_folder(data_dir: Path) -> Path | None:
    prepared = [
        info.parent
        for pattern in ("", "*/", "celeb_a/*/")
        for info in data_dir.glob(f"{pattern}dataset_info.json")
        if not info.parent.name.startswith("incomplete") and _name(info) == "celeb_a"
    ]
    readable = [folder for folder in prepared if any(folder.glob("*.array_record*"))]
    if prepared and not readable:
        raise ValueError(
            f"{prepared[0]} has no array_record files, and TFRecord files need TensorFlow. "
            "Prepare it in another folder with `tfds build celeb_a --file_format=array_record "
            "--data_dir=...`, or use CelebA's original files"
        )
    return max(readable, key=lambda f: [int(n) for n in re.findall(r"\d+", f.name)], default=None)


def _name(info: Path) -> str | None:
    try:
        return json.loads(info.read_bytes()).get("name")
    except ValueError as error:
        raise ValueError(f"{info} is not valid JSON: {error}") from None
