"""An encoder that reads a text as its publishers' sentence embeddings do."""

import dataclasses
import os
import re
from pathlib import PurePath

import pydantic

from metalearn._io import hub
from metalearn.errors import validating
from metalearn.nets.pretrained.roberta_files import find_checkpoint
from metalearn.text.encoder import Encoder, load_encoder
from metalearn.text.tokens import Tokenizer

_E5 = re.compile(r"(.*[-_])?e5[-_](small|base|large).*", re.IGNORECASE)
"""These were trained with a prefix, which only their model cards state."""


class _Stated(pydantic.BaseModel):
    """What sentence-transformers keeps beside a model."""

    max_seq_length: pydantic.PositiveInt | None = None
    prompts: dict[str, str] = {}
    default_prompt_name: str | None = None


def sentence_encoder(name: str | os.PathLike[str], prefix: str | None = None) -> Encoder:
    """`load_encoder(name)`, with windows of the length that it was trained on, and its prefix.

    Args:
        name: A folder, or a model on the Hugging Face hub.
        prefix: Text before each window. By default it is the model's default prompt, or for E5
            "query: ".
    """
    encoder, files = load_encoder(name), dict[str, object]()
    for file in ("sentence_bert_config.json", "config_sentence_transformers.json"):
        files |= hub.optional_json(name, file, "text")
    with validating(f"The sentence-transformers settings of {name} are not valid"):
        stated = _Stated.model_validate(files)
    if prefix is None:
        usual = "query: " if _E5.fullmatch(PurePath(name).name) else ""
        prefix = stated.prompts.get(stated.default_prompt_name or "", usual)
    tokenizer = Tokenizer(find_checkpoint(name), encoder.config, stated.max_seq_length, prefix)
    return dataclasses.replace(encoder, tokenizer=tokenizer)
