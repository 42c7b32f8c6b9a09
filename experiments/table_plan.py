"""From a table's flags to its runs, all of which are checked before the first one starts."""

import contextlib
import importlib
import io
import itertools
import re
import zlib
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import methods
import setting_flags
from absl import flags
from table_kinds import Table

from metalearn import METHODS, InputError
from metalearn.errors import as_input_error
from metalearn.recipes import settings_of

Choices = dict[str, tuple[str | None, ...]]
"""Each flag's values. None is a flag without one."""

_WORD = re.compile(
    r"""\s*(?:--)?(\w+)(?:=(?:\[([^]]*)]|'([^']*)'|"([^"]*)"|([^\s['"]\S*)))?(?!\S)"""
)
_OF_THE_TABLE = "method", "seed", "workdir", "plugin"
_LONGEST_NAME = 60
_MOST_CANDIDATES = 1000


class Row(NamedTuple):
    title: str
    method: str
    choices: Choices
    published: str = ""


class Column(NamedTuple):
    """Runs of their own for every row. Without a `metric`, it shows each of the table's."""

    title: str
    choices: Choices
    metric: str | None = None


class Candidate(NamedTuple):
    """One run for each seed.

    Attributes:
        name: Its folders' name. It follows from the settings, so a retitled row keeps its runs.
        method: As `Recipe` takes it.
        flagfile: The table's, or the row's own.
        arguments: All other flags but the seed.
        tried: The flags by which it differs from the other candidates of its cell.
    """

    name: str
    method: str
    flagfile: str
    arguments: tuple[str, ...]
    tried: str


def parse_choices(text: str) -> Choices:
    """Of words such as `first_order`, `inner_lr=[0.01,0.1]` and `hidden=[32,32 64,64]`."""
    choices: Choices = {}
    position = 0
    while rest := text[position:].strip():
        if not (word := _WORD.match(text, position)):
            raise InputError(f"Cannot read {rest!r}. Write FLAG, FLAG=VALUE or FLAG=[A,B]")
        (name, several, *forms), position = word.groups(), word.end()
        if name in choices:
            raise InputError(f"{name} is given twice. To try several values, write {name}=[A,B]")
        if several is None:
            choices[name] = (next((form for form in forms if form is not None), None),)
            continue
        # A value that has commas itself is set off by spaces.
        spaced = [value.strip(",") for value in several.split() if value.strip(",")]
        values = spaced if len(spaced) > 1 else [v for v in "".join(spaced).split(",") if v]
        if not values or len(set(values)) < len(values):
            raise InputError(f"{name}=[{several}] must list different values. A list takes no []")
        choices[name] = tuple(values)
    return choices


def parse_row(text: str) -> Row:
    """Of `TITLE: METHOD FLAG=VALUE ...`, in which the title may be left out."""
    title, words = _titled(text)
    with as_input_error(f"--row={text}", InputError):
        choices = parse_choices(words)
        first = next(iter(choices), "")
        if "method" not in choices and choices.get(first) != (None,):
            raise InputError("It names no method. Write TITLE: METHOD FLAG=VALUE ...")
        if "method" not in choices:
            del choices[first]
        method = _single(choices, "method") or first
        published = _single(choices, "published")
    return Row(title, method, choices, published or "")


def parse_column(text: str) -> Column:
    """Of `TITLE: FLAG=VALUE ...`."""
    title, words = _titled(text)
    with as_input_error(f"--column={text}", InputError):
        choices = parse_choices(words)
        metric = _single(choices, "metric")
    return Column(title, choices, metric)


def _titled(text: str) -> tuple[str, str]:
    title, colon, words = text.partition(":")
    return title.strip() or words.strip(), words if colon else title


def _single(choices: Choices, name: str) -> str | None:
    value, *more = choices.pop(name, (None,))
    if more:
        raise InputError(f"{name} takes one value")
    return value


def plan(
    table: Table, rows: Sequence[Row], columns: Sequence[Column], sweep: Choices, extra: list[str]
) -> dict[str, list[list[Candidate]]]:
    """The candidates for each column, by the row's title.

    `sweep`, `extra` and a column's flags go to the rows that read them. A row's own prevail.
    """
    for kind, titles in (
        ("rows", [r.title for r in rows]),
        ("columns", [c.title for c in columns]),
    ):
        if twice := [title for title in titles if titles.count(title) > 1]:
            raise InputError(f"Two {kind} are called {twice[0]!r}. Write 'TITLE: ...' for each")
    if unknown := {row.method for row in rows} - set(table.methods):
        raise InputError(
            f"{table.name} has no method {', '.join(sorted(unknown))}. Choose from: "
            f"{', '.join(table.methods)}. For one of your own, give --plugin=FILE"
        )
    settings = flags.FlagValues()
    setting_flags.define(methods.settings(table.task), settings)
    flags.DEFINE_string("options", None, "A plugin's.", settings)
    flags.DEFINE_bool("concatenate", None, "Stands for joined_shots.", settings)
    others = settings(["", *extra], known_only=True)[1:]
    given = [name for name in settings if settings[name].present]

    def reads(row: Row, name: str) -> bool:
        if name == "options":
            return row.method not in METHODS
        setting = "joined_shots" if name == "concatenate" else name
        return name not in settings or setting in settings_of(row.method)

    for name in (*given, *sweep, *(name for column in columns for name in column.choices)):
        if not any(reads(row, name) for row in rows):
            raise InputError(f"None of {', '.join(row.title for row in rows)} reads --{name}")

    def cell(row: Row, column: Column) -> list[Candidate]:
        if both := row.choices.keys() & column.choices.keys():
            raise InputError(f"The column {column.title!r} sets {min(both)} too")
        shared = {name: v for name, v in (sweep | column.choices).items() if reads(row, name)}
        arguments = [*others, *(settings[name].serialize() for name in given if reads(row, name))]
        return _candidates(table, row.method, shared | row.choices, arguments)

    planned = {}
    for row in rows:
        with as_input_error(f"The row {row.title!r}", InputError, flags.Error):
            planned[row.title] = [cell(row, column) for column in columns]
            for candidate in itertools.chain(*planned[row.title]):
                _check(table, candidate)
    return planned


def _candidates(table: Table, method: str, choices: Choices, shared: list[str]) -> list[Candidate]:
    if taken := [name for name in _OF_THE_TABLE if name in choices]:
        raise InputError(f"{taken[0]} is set by the table's own flags")
    swept = [name for name, values in choices.items() if len(values) > 1]
    if judging := table.judging_flags.intersection(swept):
        raise InputError(
            f"{min(judging)} changes the validation itself, which therefore cannot choose it. "
            "Give each value a --column."
        )
    combinations = list(
        itertools.islice(itertools.product(*choices.values()), _MOST_CANDIDATES + 1)
    )
    if len(combinations) > _MOST_CANDIDATES:
        raise InputError(f"It has more than {_MOST_CANDIDATES:,} combinations of settings")
    candidates = []
    for values in combinations:
        own = dict(zip(choices, values, strict=True))
        name, tried = _folder_name(method, own), _words({name: own[name] for name in swept})
        file = own.pop("flagfile", None)
        flagfile = str(Path(file).expanduser().resolve()) if file else table.flagfile
        arguments = *table.flags, *shared, *(f"--{w}" for w in _words(own)), f"--method={method}"
        candidates.append(Candidate(name, method, flagfile, arguments, " ".join(tried)))
    return candidates


def _words(values: Mapping[str, str | None]) -> Iterable[str]:
    return [name if value is None else f"{name}={value}" for name, value in values.items()]


def _folder_name(method: str, values: Mapping[str, str | None]) -> str:
    whole = ",".join([method, *sorted(_words(values))])
    name = re.sub(r"[^a-z0-9_.,=+-]+", "_", whole.lower())[:_LONGEST_NAME]
    return name if name == whole else f"{name}~{zlib.crc32(whole.encode()):08x}"


def _check(table: Table, candidate: Candidate) -> None:
    """Has the script read the flags and build the learner, as it does before it reads any data."""
    script = importlib.import_module(Path(table.script).stem)
    script = getattr(script, "few_shot", script)  # omniglot.py only changes that one's defaults.
    flagfile = Path(__file__).parent / "flags" / candidate.flagfile
    arguments = f"--flagfile={flagfile}", *candidate.arguments
    with contextlib.redirect_stdout(io.StringIO()), methods.trying(arguments, table.task):
        if hasattr(script, "read_recipe"):
            script.read_recipe()
        else:
            methods.recipe().build()
