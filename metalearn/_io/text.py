"""Bytes as text."""

import re

from bs4 import UnicodeDammit

from metalearn.errors import InputError

_UNSTORABLE = re.compile("[\0\ud800-\udfff]")


def decode_text(source: object, content: bytes, encoding: str = "utf-8", advice: str = "") -> str:
    """The text without its byte-order mark, and with line feeds for its line ends."""
    try:
        text = content.decode(encoding)
    except UnicodeError as error:
        line = content.count(b"\n", 0, getattr(error, "start", 0)) + 1
        name = encoding.removesuffix("-sig").upper()
        advice = advice or "save it as UTF-8"
        raise InputError(f"{source}, line {line}: not {name} text; {advice}") from None
    return plain_lines(text)


def decode_any(content: bytes, *encodings: str) -> str | None:
    """`decode_text` for a pile of files from many computers, or None in place of a guess.

    The encoding is that of a byte-order mark, or else the first that fits of UTF-8 and `encodings`.
    """
    if not content:
        return ""
    asked = ["utf-8", *map(str.lower, encodings)]
    read = UnicodeDammit(content, user_encodings=asked)
    fits = read.original_encoding in (read.detector.sniffed_encoding, *asked)
    if not fits or read.contains_replacement_characters:
        return None
    return plain_lines(read.unicode_markup or "")


def storable(text: str) -> str:
    """`text` without the characters that a database or a page cannot hold."""
    if text.isascii() and "\0" not in text:
        return text
    return _UNSTORABLE.sub("\N{REPLACEMENT CHARACTER}", text)


def plain_lines(text: str) -> str:
    """`text` without the marks of the system that saved it."""
    return text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")
