"""The names of the folders and files in a download from Moodle."""

import re
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from metalearn.feedback.records.names import spellings

_NAME = re.compile(r"(.*?)(?:_(\d+))?_assignsubmission_(?:file|onlinetext)(?:_(.*))?")
_DEFAULT_GROUPS = "Default group", "Standardgruppe", "Groupe par défaut", "Grupo por defecto"
_GROUP = re.compile(r"^(?:group|team|gruppe|groupe|grupo)(?![a-z])", re.IGNORECASE)
_ANONYMOUS = "Participant", "Teilnehmer", "Teilnehmer/in", "Teilnehmerin", "Participante"


class MoodleName(NamedTuple):
    """`number` is new for each assignment. The default group has none."""

    name: str
    number: str
    file: str

    @property
    def is_group(self) -> bool:
        """Whether its name shows it. Newer versions name a group's folder just as a person's."""
        return not self.number or bool(_GROUP.search(self.name))


def reading(text: str) -> MoodleName | None:
    match = "_assignsubmission_" in text and _NAME.fullmatch(text)
    if not match:
        return None
    name = "" if match[1] in _ANONYMOUS and match[2] else match[1]
    return MoodleName(name, match[2] or "", match[3] or "")


def read_names(texts: Sequence[str], known: frozenset[str]) -> dict[str, MoodleName]:
    """The reading of each name that has one. `known` are the names in the course.

    For group work, older versions put the group and a hyphen before each student's name.
    """
    found = {text: each for text in texts if (each := reading(text))}
    names = {each.name for each in found.values()}
    if not names or not all("-" in name for name in names):
        return found
    forms = {form for name in known for form in spellings(name)}
    shared = Counter(group for name in names for group, _ in _splits(name))

    def is_known(name: str) -> bool:
        return not forms.isdisjoint(spellings(name))

    def likelihood(split: tuple[str, str]) -> tuple[bool, bool, int]:
        group, name = split
        is_group = group in _DEFAULT_GROUPS or shared[group] > 1 or group[-1:].isdecimal()
        return is_known(name), is_group, len(group) if is_group else -len(group)

    best = {name: max(_splits(name), key=likelihood) for name in names}
    signs = [likelihood(split) for split in best.values()]
    all_known = len(names) > 1 and all(known for known, _, _ in signs)
    if any(map(is_known, names)) or not (all_known or any(group for _, group, _ in signs)):
        return found
    return {text: each._replace(name=best[each.name][1]) for text, each in found.items()}


def _splits(name: str) -> list[tuple[str, str]]:
    return [(name[:i], name[i + 1 :]) for i, letter in enumerate(name) if letter == "-"]
