"""The names of the files in a download from Canvas."""

import re
from collections import defaultdict
from collections.abc import Mapping
from typing import NamedTuple

from metalearn.errors import InputError

_QUIZ = re.compile(r"(.*?)_?(\d+)_question_\d+_(\d+)_(.+)")
_ANONYMOUS = re.compile(
    r"(?:LATE_)?(anon_[A-Za-z0-9]+)(?:_LATE)?_(?:(\d+)_(.+)|((?:text|link)\.html))"
)
_ENTRIES = "text.html", "link.html"


class CanvasName(NamedTuple):
    """`name` is the student's, run together, or their group's. A typed answer has no attachment."""

    name: str
    user: str
    attachment: str
    file: str
    late: bool = False


def readings(text: str) -> list[CanvasName]:
    """The ways to read a file's name, the likeliest first.

    A group's name may end in a number, and a student's file may start with one.

    >>> [reading.user for reading in readings("red_1_101_9004_sum.py")]
    ['101', '1']
    """
    if "_question_" in text and (match := _QUIZ.fullmatch(text)):
        return [CanvasName(match[1], match[2], match[3], match[4])]
    if match := _ANONYMOUS.fullmatch(text):
        file = match[3] or match[4]
        return [CanvasName("", match[1], match[2] or "", file, "LATE_" in text.removesuffix(file))]
    parts, found = text.split("_"), list[CanvasName]()
    for i in range(1, len(parts) - 1):
        if not parts[i].isdecimal():
            if found and parts[i] != "LATE":
                break
            continue
        name, late = "_".join(part for part in parts[:i] if part != "LATE"), "LATE" in parts[:i]
        if parts[i + 1].isdecimal() and parts[i + 2 :]:
            found.append(CanvasName(name, parts[i], parts[i + 1], "_".join(parts[i + 2 :]), late))
        elif parts[i + 1 :] and parts[-1] in _ENTRIES and i == len(parts) - 2:
            found.append(CanvasName(name, parts[i], "", parts[-1], late))
    return sorted(found, key=lambda reading: (not reading.late, _is_odd(reading)))


def is_download(found: Mapping[str, list[CanvasName]], known: frozenset[str]) -> bool:
    """Whether most names, which map to their `readings`, are Canvas's.

    Files such as hw_1_0042_answer.py fit its pattern, but would all be one student's one file.
    Those such as hw_1_0042_ann.py would all be the files of a user 1, whom nobody has `known`.
    """
    likeliest = [own[0] for own in found.values() if own]
    users = {reading.user for own in found.values() for reading in own}
    if len(users) == 1 < len(likeliest) and _is_odd(likeliest[0]) and users.isdisjoint(known):
        return False
    files = {
        text if "_question_" in text else (own[0].name, own[0].user, own[0].file)
        for text, own in found.items()
        if own
    }
    return 2 * len(files) > len(found)


def choose(
    source: str, found: Mapping[str, list[CanvasName]], known: frozenset[str]
) -> dict[str, CanvasName]:
    """For each name that has `readings`, the right one. `known` are the ids in the course."""
    choices = {text: list(own) for text, own in found.items() if own}
    users = known | {own[0].user for own in choices.values() if len(own) == 1}
    for own in choices.values():
        own.sort(key=lambda reading: _is_odd(reading) or reading.user not in users)
    while contested := _contested(choices):
        if not (open_ones := [text for text in contested if len(choices[text]) > 1]):
            raise InputError(
                f"{source}: {contested[0]!r} and {contested[1]!r} seem to be from Canvas, with one "
                "user's number and two names. Give each student a folder, and import that."
            )
        for text in open_ones:
            choices[text].pop(0)
    return {text: own[0] for text, own in choices.items()}


def _is_odd(reading: CanvasName) -> bool:
    """Groups are counted from 1, and a site has more files than users."""
    return len(reading.user) < 3 or 0 < len(reading.attachment) < len(reading.user)


def _contested(choices: dict[str, list[CanvasName]]) -> list[str]:
    """The files whose likeliest readings give one user several names."""
    users: dict[str, dict[str, str]] = defaultdict(dict)
    for text, found in choices.items():
        users[found[0].user].setdefault(found[0].name, text)
    shared = {user: names for user, names in users.items() if len(names) > 1}
    firsts = [text for names in shared.values() for text in names.values()]
    return list(dict.fromkeys([*firsts, *(t for t, f in choices.items() if f[0].user in shared)]))
