"""Finding a RoBERTa checkpoint, on disk or on the Hugging Face hub, and reading its config."""

import contextlib
import dataclasses
import json
import os
from collections.abc import Iterator
from pathlib import Path
from types import ModuleType
from typing import Any

from metalearn._extras import import_extra
from metalearn.nets.roberta import RobertaConfig

_ARCHITECTURES = ("roberta", "xlm-roberta", "camembert")
_FORMATS = ("model.safetensors", "flax_model.msgpack")
_VOCABULARIES = (("tokenizer.json",), ("vocab.json", "merges.txt"), ("sentencepiece.bpe.model",))
_SMALL_FILES = [
    *("config.json", "tokenizer_config.json", "special_tokens_map.json", "added_tokens.json"),
    *(name for names in _VOCABULARIES for name in names),
]
_CONFIG_NAMES = {
    "vocabulary": "vocab_size",
    "width": "hidden_size",
    "layers": "num_hidden_layers",
    "heads": "num_attention_heads",
    "hidden": "intermediate_size",
    "positions": "max_position_embeddings",
    "token_types": "type_vocab_size",
    "pad_id": "pad_token_id",
    "epsilon": "layer_norm_eps",
    "dropout": "hidden_dropout_prob",
}


def text_extra(module: str) -> ModuleType:
    """Imports a module of the `text` extra, or says how to install it."""
    # Otherwise transformers warns, on import, that PyTorch is missing.
    os.environ.setdefault("TRANSFORMERS_NO_ADVISORY_WARNINGS", "1")
    # transformers imports these lazily, and would report a missing one as another fault.
    for needed in ("huggingface_hub", "safetensors", "tokenizers"):
        import_extra("text", needed)
    return import_extra("text", module)


def find_checkpoint(name: str | os.PathLike[str], *, weights: bool = True) -> Path:
    """The folder `name`, or else that of the hub's model `name`, downloaded unless it is cached.

    Args:
        name: A folder, or a name such as "FacebookAI/roberta-base".
        weights: Whether the weights are needed, or only the config and the tokenizer.
    """
    text_extra("transformers")  # Before anything is downloaded.
    folder = Path(name).expanduser()
    if not folder.is_dir():
        if not isinstance(name, str) or name.startswith((".", "~")) or folder.is_absolute():
            raise FileNotFoundError(f"There is no model folder {folder}")
        folder = _from_hub(name, weights)
    read_config(folder)
    if not _has_tokenizer(folder):
        raise ValueError(f"{name} has no tokenizer: tokenizer.json, or vocab.json and merges.txt")
    if weights and not weight_files(folder):
        raise ValueError(
            f"{name} has no {' or '.join(_FORMATS)}. Pickled weights (pytorch_model.bin) are never "
            "read, since they can run code. If you trust them, convert them with transformers' "
            "from_pretrained and save_pretrained"
        )
    return folder


def weight_files(folder: Path) -> list[Path]:
    """The files that hold the weights in `folder`, which are several if they are sharded."""
    for name in _FORMATS:
        if (folder / name).is_file():
            return [folder / name]
        if (index := folder / f"{name}.index.json").is_file():
            shards = _read_json(index).get("weight_map")
            if not isinstance(shards, dict):
                raise ValueError(f"{index} has no weight_map")
            return sorted({folder / Path(str(shard)).name for shard in shards.values()})
    return []


def read_config(folder: Path) -> RobertaConfig:
    """The sizes in `folder`'s config.json. Raises ValueError for another architecture."""
    path = folder / "config.json"
    if not path.is_file():
        raise ValueError(f"{folder} is not a model's folder: it has no config.json")
    stated = _read_json(path)
    if (kind := stated.get("model_type")) not in _ARCHITECTURES:
        raise ValueError(
            f"{path} describes a model of type {kind!r}, but only the RoBERTa architecture "
            f"({', '.join(_ARCHITECTURES)}) is supported"
        )
    required = {"hidden_act": "gelu", "position_embedding_type": "absolute", "is_decoder": False}
    for key, value in required.items():
        if stated.get(key, value) != value:
            raise ValueError(f"{path} has {key}={stated[key]!r}, but RoBERTa has {value!r}")
    transformers = text_extra("transformers")
    try:
        full = transformers.RobertaConfig.from_dict(stated | {"model_type": "roberta"})
    except Exception as error:  # Its validators' errors share no other base.
        raise ValueError(f"{path} is not a valid config: {error}") from error
    config = RobertaConfig(**{ours: getattr(full, key) for ours, key in _CONFIG_NAMES.items()})
    if not _fits(config):
        raise ValueError(f"{path} has sizes that do not fit together: {config}")
    return config


def write_config(folder: Path, config: RobertaConfig, template: Path) -> None:
    """Writes the config.json of a masked language model, with `template`'s other settings."""
    sizes = {key: getattr(config, ours) for ours, key in _CONFIG_NAMES.items()}
    stated = _read_json(template / "config.json") | sizes
    stated.pop("torch_dtype", None)
    stated |= {"architectures": ["RobertaForMaskedLM"], "dtype": "float32"}
    (folder / "config.json").write_text(json.dumps(stated, indent=2) + "\n", "utf-8")


def tokenizer_files(folder: Path) -> list[Path]:
    """The files in `folder` that define its tokenizer."""
    return [folder / name for name in _SMALL_FILES[1:] if (folder / name).is_file()]


def _from_hub(name: str, weights: bool) -> Path:
    hub = text_extra("huggingface_hub")

    def complete(folder: Path) -> bool:
        files = weight_files(folder)
        whole = bool(files) and all(file.is_file() for file in files)
        return _has_tokenizer(folder) and (whole or not weights)

    with _explained(name):
        cached = hub.try_to_load_from_cache(name, "config.json")
    if isinstance(cached, str) and complete(Path(cached).parent):
        return Path(cached).parent
    with _explained(name):
        folder = Path(hub.snapshot_download(name, allow_patterns=_SMALL_FILES))
    read_config(folder)  # Another architecture is refused before its weights are fetched.
    for file in map(Path, _FORMATS):
        if not complete(folder):
            patterns = [file.name, f"{file}.index.json", f"{file.stem}-*{file.suffix}"]
            with _explained(name):
                folder = Path(hub.snapshot_download(name, allow_patterns=patterns))
    return folder


@contextlib.contextmanager
def _explained(name: str) -> Iterator[None]:
    """Turns the hub client's failures into a ValueError or an OSError that says what to do."""
    errors = text_extra("huggingface_hub.errors")
    try:
        yield
    except errors.GatedRepoError as error:
        raise ValueError(
            f"{name!r} is a gated model. Ask for access on its page of the Hugging Face hub, and "
            "log in with `hf auth login`"
        ) from error
    except (errors.RepositoryNotFoundError, errors.HFValidationError) as error:
        raise ValueError(
            f"{name!r} is neither a folder nor a model on the Hugging Face hub. Check its "
            "spelling, and log in if it is private"
        ) from error
    except Exception as error:  # A proxy's refusal or a broken transfer is not an OSError.
        raise OSError(
            f"{name!r} is not a folder, is not in the Hugging Face cache, and could not be "
            "downloaded. Check the name and the network, or copy the model here and give its "
            f"folder. ({type(error).__name__}: {str(error).strip().partition(chr(10))[0]})"
        ) from error


def _fits(c: RobertaConfig) -> bool:
    """Whether the sizes make a network. transformers checks only their types, and allows None."""
    sizes = c.vocabulary, c.width, c.heads, c.hidden, c.token_types
    if None in dataclasses.astuple(c) or min(sizes) < 1 or min(c.layers, c.pad_id) < 0:
        return False
    return c.width % c.heads == 0 and c.window >= 8 and 0 < c.epsilon < 1


def _has_tokenizer(folder: Path) -> bool:
    return any(all((folder / name).is_file() for name in names) for names in _VOCABULARIES)


def _read_json(path: Path) -> dict[str, Any]:
    try:
        contents = json.loads(path.read_bytes())
    except (ValueError, RecursionError) as error:
        raise ValueError(f"{path} is damaged: {error}") from error
    if not isinstance(contents, dict):
        raise ValueError(f"{path} is damaged: it is not a JSON object")
    return contents
