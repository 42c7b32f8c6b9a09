"""The three splits. A split's code is its position in `SPLIT_NAMES`."""

SPLIT_NAMES = ("train", "validation", "test")
_SPELLINGS = ("train training", "val valid validation", "test testing")
SPLIT_CODES = {word: code for code, words in enumerate(_SPELLINGS) for word in words.split()}
