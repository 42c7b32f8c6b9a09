"""Finding a RoBERTa, BERT or MPNet checkpoint, on disk or on the hub, and reading its config."""

import json
import os
from pathlib import Path
from types import ModuleType

import pydantic

from metalearn._extras import import_extra
from metalearn._io import hub
from metalearn.errors import InputError, validating
from metalearn.nets.pretrained.roberta import RobertaConfig

_ARCHITECTURES = ("roberta", "xlm-roberta", "camembert", "bert", "mpnet")
_VOCABULARIES = (
    ("tokenizer.json",),
    ("vocab.json", "merges.txt"),
    ("sentencepiece.bpe.model",),
    ("vocab.txt",),
)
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
    text_extra("tokenizers")  # Before anything is downloaded.
    folder = hub.find_model(
        name, "text", _SMALL_FILES, read_config, complete=_has_tokenizer, weights=weights
    )
    if not _has_tokenizer(folder):
        raise InputError(
            f"{name} has no tokenizer: tokenizer.json, vocab.txt, or vocab.json and merges.txt"
        )
    return folder


def read_config(folder: Path) -> RobertaConfig:
    """The sizes in `folder`'s config.json. Raises InputError for another architecture."""
    path, stated = folder / "config.json", hub.read_config(folder, "RoBERTa", _ARCHITECTURES)
    required = {"hidden_act": "gelu", "position_embedding_type": "absolute", "is_decoder": False}
    for key, value in required.items():
        if stated.get(key, value) != value:
            raise InputError(f"{path} has {key}={stated[key]!r}, but RoBERTa has {value!r}")
    # Where config.json is silent, these are what transformers assumes.
    bert = stated["model_type"] == "bert"
    sizes = {"positions": 512, "token_types": 2, "epsilon": 1e-12, "bert": bert}
    sizes |= {"vocabulary": 30522, "pad_id": 0} if bert else {}
    if stated["model_type"] == "mpnet":
        sizes |= {"mpnet": True, "vocabulary": 30527, "token_types": 1}
    sizes |= {ours: stated[key] for ours, key in _CONFIG_NAMES.items() if key in stated}
    with validating(f"{path} is not a valid config"):
        config = pydantic.TypeAdapter(RobertaConfig).validate_python(sizes)
    if not _fits(config):
        raise InputError(f"{path} has sizes that do not fit together: {config}")
    return config


def write_config(folder: Path, config: RobertaConfig, template: Path) -> None:
    """Writes the config.json of a masked language model, with `template`'s other settings."""
    sizes = {key: getattr(config, ours) for ours, key in _CONFIG_NAMES.items()}
    stated = hub.read_json(template / "config.json") | sizes
    stated.pop("torch_dtype", None)
    architecture = "BertForMaskedLM" if config.bert else "RobertaForMaskedLM"
    stated |= {"architectures": [architecture], "dtype": "float32"}
    (folder / "config.json").write_text(json.dumps(stated, indent=2) + "\n", "utf-8")


def tokenizer_files(folder: Path) -> list[Path]:
    """The files in `folder` that define its tokenizer."""
    return [folder / name for name in _SMALL_FILES[1:] if (folder / name).is_file()]


def _fits(c: RobertaConfig) -> bool:
    """Whether the sizes make a network."""
    sizes = c.vocabulary, c.width, c.heads, c.hidden, c.token_types
    if min(sizes) < 1 or min(c.layers, c.pad_id) < 0:
        return False
    return c.width % c.heads == 0 and c.window >= 8 and 0 < c.epsilon < 1


def _has_tokenizer(folder: Path) -> bool:
    return any(all((folder / name).is_file() for name in names) for names in _VOCABULARIES)
