"""Finding a pretrained model's files, in a folder or on the Hugging Face hub."""

import contextlib
import json
import os
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

from metalearn._extras import import_extra
from metalearn.errors import InputError, as_input_error

_FORMATS = ("model.safetensors", "flax_model.msgpack")


def find_model(
    name: str | os.PathLike[str],
    extra: str,
    small_files: Sequence[str],
    check: Callable[[Path], object],
    *,
    complete: Callable[[Path], bool],
    weights: bool = True,
) -> Path:
    """The folder `name`, or else that of the hub's model `name`, downloaded unless it is cached.

    Args:
        name: A folder, or a name such as "facebook/dinov2-small".
        extra: The package's extra that installs the hub's client.
        small_files: The files to download beside the weights.
        check: Raises for a folder of another architecture, before its weights are downloaded.
        complete: Whether a folder has the small files that are needed.
        weights: Whether the weights are needed.
    """
    folder = Path(name).expanduser()
    if not folder.is_dir():
        if not isinstance(name, str) or name.startswith((".", "~")) or folder.is_absolute():
            raise FileNotFoundError(f"There is no model folder {folder}")
        client = import_extra(extra, "huggingface_hub")
        errors = import_extra(extra, "huggingface_hub.errors")

        def whole(folder: Path) -> bool:
            files = weight_files(folder) if weights else []
            return complete(folder) and bool(files) == weights and all(map(Path.is_file, files))

        def download(patterns: Sequence[str]) -> Path:
            with _explained(name, errors):
                return Path(client.snapshot_download(name, allow_patterns=list(patterns)))

        with _explained(name, errors):
            cached = client.try_to_load_from_cache(name, "config.json")
        if not (isinstance(cached, str) and whole(folder := Path(cached).parent)):
            check(folder := download(small_files))
            for file in map(Path, _FORMATS):
                if not whole(folder):
                    shards = f"{file}.index.json", f"{file.stem}-*{file.suffix}"
                    folder = download([file.name, *shards])
    check(folder)
    if weights and not weight_files(folder):
        raise InputError(
            f"{name} has no {' or '.join(_FORMATS)}. Pickled weights (pytorch_model.bin) are never "
            "read, since they can run code. If you trust them, convert them with transformers' "
            "from_pretrained and save_pretrained"
        )
    return folder


def optional_json(name: str | os.PathLike[str], file: str, extra: str) -> dict[str, Any]:
    """The contents of the model's `file`, or nothing if it has none or that cannot be had."""
    path = Path(name).expanduser() / file
    if not path.parent.is_dir():
        client = import_extra(extra, "huggingface_hub")
        errors = import_extra(extra, "huggingface_hub.errors")
        cached = client.try_to_load_from_cache(name, file)
        with contextlib.suppress(errors.EntryNotFoundError, errors.HfHubHTTPError):
            cached = cached or client.hf_hub_download(name, file)
        path = Path(cached) if isinstance(cached, str) else path
    return read_json(path) if path.is_file() else {}


def read_config(folder: Path, architecture: str, model_types: Sequence[str]) -> dict[str, Any]:
    """`folder`'s config.json, which must describe one of `model_types`."""
    path = folder / "config.json"
    if not path.is_file():
        raise InputError(f"{folder} is not a model's folder: it has no config.json")
    stated = read_json(path)
    if (kind := stated.get("model_type")) not in model_types:
        raise InputError(
            f"{path} describes a model of type {kind!r}, but only the {architecture} architecture "
            f"({', '.join(model_types)}) is supported"
        )
    return stated


def weight_files(folder: Path) -> list[Path]:
    """The files that hold the weights in `folder`, which are several if they are sharded."""
    for name in _FORMATS:
        if (folder / name).is_file():
            return [folder / name]
        if (index := folder / f"{name}.index.json").is_file():
            shards = read_json(index).get("weight_map")
            if not isinstance(shards, dict):
                raise InputError(f"{index} has no weight_map")
            return sorted({folder / Path(str(shard)).name for shard in shards.values()})
    return []


def read_json(path: Path) -> dict[str, Any]:
    with as_input_error(f"{path} is damaged", ValueError, RecursionError):
        contents = json.loads(path.read_bytes())
    if not isinstance(contents, dict):
        raise InputError(f"{path} is damaged: it is not a JSON object")
    return contents


@contextlib.contextmanager
def _explained(name: object, errors: Any) -> Iterator[None]:
    """Turns the hub client's failures into an InputError or an OSError that says what to do."""
    try:
        yield
    except errors.GatedRepoError as error:
        raise InputError(
            f"{name!r} is a gated model. Ask for access on its page of the Hugging Face hub, and "
            "log in with `hf auth login`"
        ) from error
    except (errors.RepositoryNotFoundError, errors.HFValidationError) as error:
        raise InputError(
            f"{name!r} is neither a folder nor a model on the Hugging Face hub. Check its "
            "spelling, and log in if it is private"
        ) from error
    except Exception as error:  # A proxy's refusal or a broken transfer is not an OSError.
        raise OSError(
            f"{name!r} is not a folder, is not in the Hugging Face cache, and could not be "
            "downloaded. Check the name and the network, or copy the model here and give its "
            f"folder. ({type(error).__name__}: {str(error).strip().partition(chr(10))[0]})"
        ) from error
