"""Editing a rubric."""

import collections
import itertools
import math
import re
from collections.abc import Sequence
from types import EllipsisType
from typing import Any

from metalearn._io.checksums import checksum
from metalearn.errors import InputError
from metalearn.feedback.errors import ConflictError
from metalearn.feedback.records.rubrics import Rubric, RubricOption
from metalearn.feedback.store.rubrics import question_ids, read_rubric, stored_options, write_rubric
from metalearn.feedback.workflow import Course

MAX_OPTIONS = 1_000
MAX_REFERENCES, MAX_REFERENCE_BYTES = 50, 32_000


def edit_rubric(
    course: Course,
    question_id: str,
    /,
    *,
    options: Sequence[RubricOption] | None = None,
    prompt: str | None = None,
    language: str | None = None,
    base_points: float | None = None,
    max_wrong: float | None = None,
    references: Sequence[str] | None = None,
    max_points: float | EllipsisType | None = ...,
    floor: float | EllipsisType | None = ...,
    ceiling: float | EllipsisType | None = ...,
) -> Rubric:
    """Changes what is given, and keeps every label. `Rubric` says what each argument means.

    An option that is left out of `options` is hidden. It returns with its labels if its id does.
    None takes away `max_points`, `floor` or `ceiling`, and leaves any other as it is.
    """
    settings: dict[str, Any] = {
        "options": None if options is None else tuple(options),
        "prompt": prompt,
        "language": None if language is None else language.strip().lower(),
        "base_points": base_points,
        "max_wrong": max_wrong,
        "references": None if references is None else _texts(references),
    }
    limits: dict[str, Any] = {"max_points": max_points, "floor": floor, "ceiling": ceiling}
    changes = {name: value for name, value in settings.items() if value is not None}
    changes |= {name: value for name, value in limits.items() if value is not ...}
    with course.writing():
        old = read_rubric(course, question_id)
        new = old._replace(**changes)
        if new != old:
            _check(new)
            write_rubric(course, new)
        return read_rubric(course, question_id)


def save_draft(
    course: Course, draft: Rubric, seen: str, removed: Sequence[RubricOption] = ()
) -> None:
    """`edit_rubric`, if the `version` is still that `seen`. Options without an id get one.

    The `removed` ones are kept as they are given, for when they return.
    """
    with course.writing():
        old = read_rubric(course, draft.question_id)
        if version(old) != seen:
            raise ConflictError("The rubric changed while you were editing it")
        _check_names(old.options, draft.options)
        settings = draft._asdict()
        del settings["question_id"], settings["revision"]
        known = {*old.options, *stored_options(course, draft.question_id, removed=True)}
        edited = [option for option in removed if option not in known]
        options = _with_ids(course, draft.question_id, [*draft.options, *edited])
        if edited:
            edit_rubric(course, draft.question_id, options=options)
        settings["options"] = options[: len(draft.options)]
        edit_rubric(course, draft.question_id, **settings)


def add_option(course: Course, question_id: str, new: RubricOption) -> str:
    """Puts an option after the last of its item, or else at the end. Returns the id it gets."""
    with course.writing():
        options = list(read_rubric(course, question_id).options)
        _check_names(options, [*options, new])
        (new,) = _with_ids(course, question_id, [new])
        siblings = [i + 1 for i, option in enumerate(options) if option.item == new.item]
        options.insert(max(siblings, default=len(options)), new)
        edit_rubric(course, question_id, options=options)
    return new.option_id


def version(rubric: Rubric) -> str:
    """Changes with any edit, and not with a label, as `revision` does."""
    return checksum(rubric._replace(revision=0))


def chosen_questions(course: Course, question: str | None) -> list[str]:
    return [read_rubric(course, question).question_id] if question else question_ids(course)


def check_promise(max_wrong: float | None) -> None:
    if max_wrong and not 0 <= max_wrong < 1:
        raise InputError(
            "The share of submissions that may be wrong must be at least 0 and under 1, "
            f"such as 0.05 for 5%, not {max_wrong}"
        )


def _texts(references: Sequence[str]) -> tuple[str, ...]:
    """Without blanks and repeats. A single text is one reference, not one for each letter."""
    texts = [references] if isinstance(references, str) else list(references)
    if wrong := [text for text in texts if not isinstance(text, str)]:
        raise InputError(f"A reference answer is a text, not {wrong[0]!r}")
    return tuple(dict.fromkeys(text for text in texts if text.strip()))


def _with_ids(course: Course, question_id: str, new: Sequence[RubricOption]) -> list[RubricOption]:
    stored = (stored_options(course, question_id, removed=removed) for removed in (False, True))
    taken, options = {option.option_id for option in itertools.chain(*stored)}, []
    for option in new:
        stem = "-".join(re.findall(r"\w+", option.name.lower()))[:40].strip("-") or "option"
        ids = itertools.chain([stem], (f"{stem}-{n}" for n in itertools.count(2)))
        taken.add(key := option.option_id or next(key for key in ids if key not in taken))
        options.append(option._replace(option_id=key))
    return options


def _check_names(old: Sequence[RubricOption], new: Sequence[RubricOption]) -> None:
    """Refuses an edit that gives an item two options of one name. An import may have done so."""

    def name(option: RubricOption) -> tuple[str, ...]:
        return tuple(" ".join(text.casefold().split()) for text in (option.item, option.name))

    before, after = (collections.Counter(map(name, options)) for options in (old, new))
    for option in new:
        if after[name(option)] > max(before[name(option)], 1):
            under = f" under {option.item!r}" if option.item else ""
            raise InputError(f"The rubric has {option.name!r}{under} already. Use another name.")


def _check(rubric: Rubric) -> None:
    check_promise(rubric.max_wrong)
    _check_points(rubric)
    if (count := len(rubric.references)) > MAX_REFERENCES:
        raise InputError(f"There are {count} reference answers; the limit is {MAX_REFERENCES}")
    if any(len(text.encode(errors="replace")) > MAX_REFERENCE_BYTES for text in rubric.references):
        raise InputError(f"A reference answer may have at most {MAX_REFERENCE_BYTES:,} bytes")
    if (count := len(rubric.options)) > MAX_OPTIONS:
        raise InputError(f"The rubric has {count} options; the limit is {MAX_OPTIONS}")
    seen = set()
    for option in rubric.options:
        if not (option.option_id and option.name.strip()):
            raise InputError("Every option needs an id and a name")
        if option.option_id in seen:
            raise InputError(f"Two options have the id {option.option_id!r}")
        seen.add(option.option_id)


def _check_points(rubric: Rubric) -> None:
    most, floor, ceiling = rubric.max_points, rubric.floor, rubric.ceiling
    points = [rubric.base_points, most, floor, ceiling, *(o.points for o in rubric.options)]
    if not all(math.isfinite(value) for value in points if value is not None):
        raise InputError("Points must be finite numbers")
    if most is not None and most <= 0:
        raise InputError(f"What a score is out of must be above 0, not {most:g}")
    if floor is not None and ceiling is not None and floor > ceiling:
        raise InputError(f"The lowest score, {floor:g}, is above the highest, {ceiling:g}")
