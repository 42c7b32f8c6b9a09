"""Which of a rubric's options a file's columns are, and what the file adds to the rubric."""

import collections
import re
from collections.abc import Mapping
from typing import Any

from metalearn._io.cells import number
from metalearn._io.text import storable
from metalearn.errors import InputError
from metalearn.feedback.importers.notes import listed
from metalearn.feedback.records.rubrics import Rubric, RubricOption
from metalearn.feedback.records.uploads import Upload
from metalearn.feedback.store import intake, rubrics
from metalearn.feedback.workflow import Course
from metalearn.feedback.workflow.rubrics import edit_rubric

Changes = dict[str, list[str]]

NEW, NONE = "new", "none"
"""What the instructor can say of a column, in place of the option that it is."""

_LIMITS = {
    "base_points": "the starting score",
    "max_points": "the maximum",
    "floor": "the lowest score",
    "ceiling": "the highest score",
}


def without_unwanted(upload: Upload, told: Mapping[str, str]) -> Upload:
    """`upload` without the options that the instructor says are `NONE`."""
    unwanted = {_key(column) for column, name in told.items() if name == NONE}
    kept = [o for o in upload.options if _key(o.option_id) not in unwanted]
    return upload._replace(options=tuple(kept))


def check_new_options(
    course: Course, rubric: Rubric, upload: Upload, ids: Mapping[str, str], told: Mapping[str, str]
) -> None:
    """Asks before a column becomes an option of a question that has labels."""
    removed = rubrics.stored_options(course, rubric.question_id, removed=True)
    known, said = {o.option_id for o in (*rubric.options, *removed)}, set(map(_key, told))
    priced = {_key(o.item) for o in rubric.options if o.exclusive and o.points}
    scales = {_key(o.item) for o in rubric.options if o.exclusive}
    new = []
    for option in upload.options:
        key, item = option.option_id, _key(option.item)
        if key not in upload.unconfirmed or ids[key] in known or _key(key) in said:
            continue
        # Another level reopens nothing, since the labelled answers have one already.
        if not (option.exclusive and item in scales):
            new.append(key)
        elif item in priced and key not in upload.points and number(option.name) is None:
            raise InputError(
                f"{option.name!r} is a new level of {option.item!r}, and the others have points. "
                f"Give it some with --points, as in '{option.name}=0'."
            )
    if new:
        raise InputError(
            f"The rubric of {rubric.question_id!r} has no option {listed(new)}. A new one reopens "
            f"every answer that is graded. Say with --columns what each is: '{new[0]}={NEW}' adds "
            f"it, '{new[0]}={NONE}' leaves it out, and '{new[0]}=OPTION' names the one that it is."
        )


def match_options(
    course: Course, upload: Upload, told: Mapping[str, str]
) -> tuple[dict[str, str], Changes]:
    """The rubric's id for each of the upload's options. One that is new keeps its own.

    Args:
        course: The course.
        upload: Its question is in the course.
        told: For some columns, the option that the instructor says that they are.
    """
    active, removed = (
        rubrics.stored_options(course, upload.question_id, removed=flag) for flag in (False, True)
    )
    known = {option.option_id: option for option in (*active, *removed)}
    former = [
        known[key]._replace(item=item, name=name)
        for key, item, name in rubrics.former_names(course, upload.question_id)
        if key in known
    ]
    # An id is a name of the past too: a column's header, or the first name in the editor.
    former += [option._replace(item="", name=option.option_id) for option in known.values()]
    tiers = [_by_name(active), _by_name(former), _by_name(removed)]
    told = {_key(column): name for column, name in told.items() if name != NEW}
    own, shown = ({o.option_id for o in options} for options in (upload.options, active))
    ids = {}
    for option in upload.options:
        key = option.option_id
        if _key(key) in told:
            ids[key] = _told(upload.question_id, told[_key(key)], active)
            continue
        named = [[i for i in _named(tier, option) if i not in own] for tier in tiers]
        if key in shown:  # Its name may have gone to another option.
            was_renamed = key not in _named(tiers[0], option)
            same = [key, *named[0] * was_renamed]
        else:
            same = named[0] or [key] * (key in known) or named[1] or named[2] or [key]
        if len(same) > 1:
            raise InputError(
                f"The column {key!r} could be any of the options {listed(same)} of "
                f"{upload.question_id!r}. Say which with --columns, such as {key}={same[0]}"
            )
        ids[key] = same[0]
    _refuse_twins(ids, known)
    pairs = [(o, known[ids[o.option_id]]) for o in upload.options if ids[o.option_id] in known]
    renamed = [f"{a.option_id} as {_title(b)}" for a, b in pairs if _key(a.name) != _key(b.name)]
    return ids, {"Columns taken as an option of another name": renamed}


def update_rubric(course: Course, upload: Upload, ids: Mapping[str, str]) -> Changes:
    """Fills in what the question lacks. Points are taken if they differ from the last import's."""
    question_id = upload.question_id
    old = rubrics.read_rubric(course, question_id)
    removed = {o.option_id: o for o in rubrics.stored_options(course, question_id, removed=True)}
    known = {option.option_id for option in old.options} | removed.keys()
    items = {_key(option.item): option.item for option in old.options}
    added = [
        option._replace(item=items.get(_key(option.item), option.item))
        for option in upload.options
        if ids[option.option_id] not in known
    ]
    points = {ids[key]: value for key, value in upload.points.items() if key in ids}
    priced = [o._replace(points=points.get(o.option_id, o.points)) for o in old.options]
    settings: dict[str, Any] = {
        "options": [*priced, *added],
        "max_points": old.max_points or upload.max_points,
        "prompt": old.prompt or storable(upload.prompt),
        "language": old.language or upload.language,
        "base_points": None if known else upload.base_points,
    }
    if upload.limits:
        settings |= _scoring(course, upload, ids, settings["options"], removed)
    new = edit_rubric(course, question_id, **settings)
    shown = {option.option_id for option in new.options}
    hidden = [_title(removed[key]) for key in ids.values() if key in removed and key not in shown]
    return _differences(old, new) | {"Removed options, whose marks do not count": hidden}


def _scoring(
    course: Course,
    upload: Upload,
    ids: Mapping[str, str],
    options: list[RubricOption],
    removed: dict[str, RubricOption],
) -> dict[str, Any]:
    """The arguments of `edit_rubric` for what has changed between the last file and this one."""
    assert upload.limits
    points = {ids[option.option_id]: option.points for option in upload.options}
    limits = {"base_points": upload.base_points, **upload.limits._asdict()}
    last = intake.imported_scoring(course, upload.question_id)
    intake.keep_scoring(course, upload.question_id, {"points": points, **limits})
    had = last.get("points", {})
    back = [option for key, option in removed.items() if had and key in points and key not in had]
    kept = [o for o in (*options, *back) if o.option_id in points or o.option_id not in had]
    fresh = {key: value for key, value in points.items() if had.get(key) != value}
    return {
        "options": [o._replace(points=fresh.get(o.option_id, o.points)) for o in kept],
        **{name: value for name, value in limits.items() if last.get(name) != value},
    }


def _differences(old: Rubric, new: Rubric) -> Changes:
    before, after = ({o.option_id: o for o in rubric.options} for rubric in (old, new))
    values = [(_title(o), before[k].points, o.points) for k, o in after.items() if k in before]
    values += [(words, getattr(old, name), getattr(new, name)) for name, words in _LIMITS.items()]
    return {
        "New options": [
            f"{_title(o)} [{o.points:+g}]" for k, o in after.items() if k not in before
        ],
        "Options that the file has dropped": [
            _title(o) for k, o in before.items() if k not in after
        ],
        "Points that change": [
            f"{name} from {_amount(a)} to {_amount(b)}"
            for name, a, b in values
            if a != b and before
        ],
    }


def _amount(points: float | None) -> str:
    return "none" if points is None else f"{points:g}"


def _key(name: str) -> str:
    """Signs stay, so that "x < 0" is not "x > 0"."""
    return re.sub(r"(?<=\w)[_-](?=\w)|\s+", "", name.casefold())


def _title(option: RubricOption) -> str:
    return f"{option.item}: {option.name}" if option.item else option.name


def _by_name(options: Any) -> dict[str, list[RubricOption]]:
    named = collections.defaultdict(list)
    for option in options:
        for key in {_key(option.name), _key(_title(option))}:
            named[key].append(option)
    return named


def _named(tier: dict[str, list[RubricOption]], option: RubricOption) -> list[str]:
    same = tier.get(_key(_title(option))) or [
        each for each in tier.get(_key(option.name), ()) if not each.item
    ]
    return list(dict.fromkeys(each.option_id for each in same))


def _told(question_id: str, name: str, options: tuple[RubricOption, ...]) -> str:
    same = [o.option_id for o in options if o.option_id == name]
    same = same or _named(_by_name(options), RubricOption(name, name))
    if len(same) != 1:
        have = listed(option.option_id for option in options)
        raise InputError(
            f"--columns names {name!r}, which is not one option of {question_id!r}: {have}"
        )
    return same[0]


def _refuse_twins(ids: Mapping[str, str], known: Mapping[str, RubricOption]) -> None:
    first: dict[str, str] = {}
    for column, key in ids.items():
        if first.setdefault(key, column) != column:
            raise InputError(
                f"The columns {first[key]!r} and {column!r} are both the option "
                f"{_title(known[key])!r}. Remove one, or leave it out with --options."
            )
