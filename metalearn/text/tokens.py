"""Text as windows of RoBERTa's tokens. Long text is split, and never cut."""

import json
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from metalearn.errors import InputError, as_input_error
from metalearn.nets.pretrained.roberta import RobertaConfig
from metalearn.nets.pretrained.roberta_files import text_extra

MASK = "<mask>"
"""Becomes the mask token. All other text, such as "<s>" and "<pad>", stays text."""

MAX_CHARACTERS = 1_000_000
"""A longer text is refused."""

_ENDS = {MASK: ("<s>", "</s>"), "[MASK]": ("[CLS]", "[SEP]")}
"""The start and end tokens that go with each mask token."""
_INDENTATION = re.compile(r"(?<=\n)[ \t]+(?=\S)")
_INDENTATION_MARKS = {"\t": "» ", " ": "· "}
"""Spell indentation for a tokenizer that drops it. XLM-RoBERTa and BERT have a token for each."""


class Tokenizer:
    """The tokenizer of the checkpoint in `folder`.

    SentencePiece (XLM-RoBERTa, CamemBERT) and WordPiece (BERT) drop white space. For them a
    line's indentation is first spelled out, so that programs which differ in it have other tokens.

    Args:
        length: The most tokens in a window, if that is fewer than the model can take.
        prefix: Text that starts every window.

    Attributes:
        mask_id: The id of the mask token.
        special_ids: The ids that no text gives, and `mask_id`.
    """

    def __init__(
        self, folder: Path, config: RobertaConfig, length: int | None = None, prefix: str = ""
    ) -> None:
        tokenizers, read = text_extra("tokenizers"), _reader(folder)
        # The Rust parser raises a bare Exception.
        with as_input_error(f"The tokenizer in {folder} cannot be read", Exception):
            definition = json.loads(read())
            definition |= {"truncation": None, "padding": None, "post_processor": None}
            special = [token for token in definition["added_tokens"] if token["special"]]
            names = [token["content"] for token in special]
            for token in special:
                if token["content"] in _ENDS:  # Stripping would swallow a line break.
                    token |= {"special": False, "lstrip": False, "rstrip": False}
            self._backend = tokenizers.Tokenizer.from_str(json.dumps(definition))
        masks = [mask for mask, ends in _ENDS.items() if {mask, *ends} <= {*names}]
        if self._backend.get_vocab_size() > config.vocabulary or not masks:
            raise InputError(
                f"The tokenizer in {folder} does not fit its model: it must have at most "
                f"{config.vocabulary} tokens, among them {MASK}, <s> and </s>, or [MASK], [CLS] "
                "and [SEP]"
            )
        self._mask, ids = masks[0], {name: self._backend.token_to_id(name) for name in names}
        self.mask_id: int = ids[self._mask]
        self.special_ids: tuple[int, ...] = tuple(ids.values())
        self._backend.encode_special_tokens = True
        self._drops_indentation = self._ids("a\n\tb") == self._ids("a\n\t\tb")
        start, self._end = (ids[name] for name in _ENDS[self._mask])
        self._start = [start, *self._ids(prefix.rstrip())]
        self._pad, self._size = config.pad_id, min(length or config.window, config.window)
        if 2 * len(self._start) > self._size:
            raise InputError(f"The prefix {prefix!r} leaves too few of {self._size} tokens")
        self._own = {"window": [self._size, self._start]} if length or prefix else {}

    @property
    def definition(self) -> str:
        """JSON that decides every token."""
        marks = {"indentation": _INDENTATION_MARKS} if self._drops_indentation else {}
        return json.dumps(json.loads(self._backend.to_str()) | marks | self._own, sort_keys=True)

    def windows(self, text: str, reserved: int = 0) -> list[np.ndarray]:
        """The windows of `text`, at least one, each int32 [up to T].

        A window is `reserved` padding tokens for the caller to replace, the start token, a
        stretch of the text, and the end token.

        Raises:
            InputError: If `text` is past `MAX_CHARACTERS`.
        """
        ids = self._encode(text)[1].ids
        return self._split(ids, [self._pad] * reserved + self._start, self._end)

    def lines(self, text: str, reserved: int = 0) -> list[np.ndarray]:
        """Like `windows`, each token's line from 0, or -1 for white space and special tokens."""
        plain, encoding = self._encode(text)
        breaks = [i for i, character in enumerate(plain) if character == "\n"]
        ends = [a + len(part) if (part := plain[a:b].rstrip()) else 0 for a, b in encoding.offsets]
        lines = np.where(np.equal(ends, 0), -1, np.searchsorted(breaks, ends))
        return self._split(lines.tolist(), [-1] * (reserved + len(self._start)), -1)

    def is_unknown(self, text: str) -> bool:
        """Whether the vocabulary lacks all of `text`, or most of it apart from its punctuation."""
        plain, encoding = self._encode(text)
        lost = read = 0
        for token, (start, end) in zip(encoding.ids, encoding.offsets, strict=True):
            if token in self.special_ids and token != self.mask_id:
                lost += end - start
            else:
                read += sum(map(str.isalnum, plain[start:end]))
        return not encoding.ids or lost > read

    def _encode(self, text: str) -> tuple[str, Any]:
        check_text(text)
        plain = text.encode(errors="replace").decode()  # A lone surrogate is not UTF-8.
        plain = plain.replace("\r\n", "\n").replace("    ", "\t")
        if self._drops_indentation:
            plain = _INDENTATION.sub(_spelled, plain)
        # A word's token includes the space before it, and so does the mask.
        plain = plain.replace(f" {MASK}", MASK).replace(MASK, self._mask)
        return plain, self._backend.encode(plain, add_special_tokens=False)

    def _ids(self, text: str) -> list[int]:
        return self._backend.encode(text, add_special_tokens=False).ids

    def _split(self, values: list[int], before: list[int], after: int) -> list[np.ndarray]:
        room = self._size - len(before) - 1
        return [
            np.array([*before, *values[start : start + room], after], np.int32)
            for start in range(0, max(len(values), 1), room)
        ]


def check_text(text: str) -> None:
    """Raises InputError if `text` is past `MAX_CHARACTERS`."""
    if not isinstance(text, str):
        raise TypeError(f"A text must be a str, not {type(text).__name__}")
    if len(text) > MAX_CHARACTERS:
        raise InputError(
            f"The text that starts {text[:40]!r} has {len(text):,} characters; the limit is "
            f"{MAX_CHARACTERS:,}"
        )


def _reader(folder: Path) -> Callable[[], str | bytes]:
    """What reads tokenizer.json. transformers, which takes seconds, converts older files."""
    if (path := folder / "tokenizer.json").is_file():
        return path.read_bytes
    load = text_extra("transformers").AutoTokenizer.from_pretrained
    return lambda: load(folder, trust_remote_code=False).backend_tokenizer.to_str()


def _spelled(indentation: re.Match[str]) -> str:
    return "".join(_INDENTATION_MARKS[character] for character in indentation[0])
