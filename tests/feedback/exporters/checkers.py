"""What each LMS does with an upload, written from its import rules and not from the exporters.

Each class holds an LMS's records. `download` gives its template, and `load` changes the records as
its import would, or fails where that would refuse the file.
"""

import csv
import html
import io
import json
import re
import subprocess
import sys
import zipfile
from pathlib import PurePosixPath
from typing import NamedTuple


class User(NamedTuple):
    number: str  # The LMS's own.
    sis: str
    login: str
    first: str
    last: str

    @property
    def email(self):
        return f"{self.login}@example.edu"


def saved(rows, encoding="utf-8", **dialect):
    csv.writer(file := io.StringIO(), **dialect).writerows(rows)
    return file.getvalue().encode(encoding)


def parsed(content, encoding):
    rows = list(csv.reader(io.StringIO(content.decode(encoding), newline=""), strict=True))
    assert len({len(row) for row in rows}) == 1
    return rows


def text_of(comment):
    """As Moodle downloads it."""
    return html.unescape(re.sub("<.*?>", "", comment))


class Gradebook:
    """`items` has each item's title and maximum by id, and `grades` go by login and item."""

    def __init__(self, users, items, grades=()):
        self.users, self.items, self.grades = users, items, dict(grades)

    def cells(self, user):
        return [self.grades.get((user.login, item), "") for item in self.items]

    def put(self, user, item, cell):
        """An empty cell clears the grade: Canvas does so, and the others may."""
        self.grades.pop((user.login, item), None)
        if cell:
            self.grades[user.login, item] = cell

    def find(self, field, value):
        return next((user for user in self.users if value and getattr(user, field) == value), None)


class Canvas(Gradebook):
    def rows(self):
        titles = [f"{title} ({item})" for item, (title, _) in self.items.items()]
        maxima = [f"{maximum:.2f}" for _, maximum in self.items.values()]
        identity = ["Student", "ID", "SIS User ID", "SIS Login ID", "Section"]
        return [
            [*identity, "Notes", *titles, "Current Score", "Unposted Final Grade"],
            [*[""] * 6, *["Manual Posting"] * len(titles), "", ""],
            ["    Points Possible", *[""] * 5, *maxima, "(read only)", "(read only)"],
            *(
                [
                    f"{u.last}, {u.first}",
                    u.number,
                    u.sis,
                    u.login,
                    "A",
                    "",
                    *self.cells(u),
                    "9",
                    "B",
                ]
                for u in self.users
            ),
        ]

    def download(self):
        return saved(self.rows())

    def load(self, content):
        header, *rows = parsed(content, "utf-8")
        start = header.index("Section") + 1
        assert header[:2] == ["Student", "ID"]
        assert len(header) > 3
        sis = ["SIS User ID", "SIS Login ID"]
        assert header[2 : start - 1] in ([], sis[1:], sis, [*sis, "Integration ID"])
        for row in rows:
            cells = dict(zip(header, row, strict=True))
            if "Points Possible" in row[0] or not "".join(row).replace("Manual Posting", ""):
                continue
            user = (
                self.find("number", cells["ID"])
                or self.find("sis", cells.get("SIS User ID"))
                or self.find("login", cells.get("SIS Login ID"))
            )
            for title in header[start:]:
                assert re.fullmatch(r"(-?\d+(\.\d+)?|EX)?", cells[title])
                self.put(user, re.fullmatch(r".* \((\d+)\)", title)[1], cells[title])

    def load_feedback(self, content, attachments):
        """By user, the text of their comment's file. `attachments` has each file's user by id."""
        comments = {}
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            for path in archive.namelist():
                name = PurePosixPath(path).name
                parts = [part for part in name.split("_") if part != "LATE"]
                assert not name.startswith("._")
                assert not parts[-1].startswith("link")
                numbers = [part for part in parts if part.isdigit()]
                user, attachment = parts[1:3] if parts[0] == "anon" else numbers[:2]
                assert attachments[attachment] == user
                comments[user] = archive.read(path).decode()
        return comments


class Brightspace(Gradebook):
    def headers(self):
        form = "{} Points Grade <Numeric MaxPoints:{} Weight:5>"
        return {form.format(*about): item for item, about in self.items.items()}

    def rows(self):
        identity = ["OrgDefinedId", "Username", "Last Name", "First Name", "Email"]
        return [
            [
                *identity,
                *self.headers(),
                "Calculated Final Grade Numerator",
                "End-of-Line Indicator",
            ],
            *(
                [f"#{u.sis}", f"#{u.login}", u.last, u.first, u.email, *self.cells(u), "9", "#"]
                for u in self.users
            ),
        ]

    def download(self):
        return saved(self.rows(), "utf-8-sig")

    def load(self, content):
        header, *rows = parsed(content, "utf-8-sig")
        assert header[0] in ("OrgDefinedId", "Username")
        assert header[-1] == "End-of-Line Indicator"
        for row in rows:
            cells = dict(zip(header, row, strict=True))
            assert cells.pop("End-of-Line Indicator") == "#"
            sis, login = (cells.pop(k, "").removeprefix("#") for k in ("OrgDefinedId", "Username"))
            user = self.find("sis", sis) or self.find("login", login)
            for title, cell in cells.items():  # Any other column would be refused, or created.
                self.put(user, self.headers()[title], cell)


class Blackboard(Gradebook):
    def rows(self):
        form = "{1} [Total Pts: {2} Score] |{0}"
        titles = [form.format(item, *about) for item, about in self.items.items()]
        identity = ["Last Name", "First Name", "Username", "Student ID", "Availability"]
        return [
            [*identity, "Total [Total Pts: up to 20 Score] |500", *titles],
            *([u.last, u.first, u.login, u.sis, "Yes", "9", *self.cells(u)] for u in self.users),
        ]

    def download(self):
        return saved(self.rows(), "utf-8-sig", quoting=csv.QUOTE_ALL)

    def load(self, content):
        assert content.decode("utf-8-sig").startswith('"')
        header, *rows = parsed(content, "utf-8-sig")
        for row in rows:
            cells = dict(zip(header, row, strict=True))
            user = self.find("login", cells.pop("Username"))
            for title, cell in cells.items():
                if title not in ("Last Name", "First Name"):  # Without an id, it would be new.
                    item = title.rpartition("|")[2]
                    assert item in self.items
                    self.put(user, item, cell)


class Moodle(Gradebook):
    """One assignment, whose participants' numbers are 7000 more than the users'."""

    ENGLISH = (
        "Identifier,Full name,Email address,Status,Group,Grade,Maximum grade,Grade can be changed,"
        "Online text,Last modified (grade),Feedback comments,Participant ,Yes,No"
    )
    GERMAN = (
        "ID,Vollständiger Name,E-Mail-Adresse,Status,Gruppe,Bewertung,Bestwertung,"
        "Bewertung kann geändert werden,Texteingabe online,Zuletzt geändert (Bewertung),"
        "Feedback als Kommentar,Teilnehmer/in,Ja,Nein"
    )
    MODIFIED = "Monday, 5 January 2026, 10:00 AM"

    def __init__(self, users, items, grades=(), language=ENGLISH):
        super().__init__(users, items, grades)
        self.item, (_, self.maximum) = next(iter(items.items()))
        *self.header, self.word, self.yes, self.no = language.split(",")
        self.comments, self.groups, self.locked = {}, {}, set()

    def participant(self, user):
        return str(7000 + int(user.number))

    def modified(self, user):
        return self.MODIFIED if self.cells(user)[0] else "-"

    def rows(self):
        def row(u):
            identity = self.word + self.participant(u), f"{u.first} {u.last}", u.email, "Submitted"
            grade = self.groups.get(u.login, ""), self.cells(u)[0], f"{self.maximum:.2f}"
            rest = self.no if u.login in self.locked else self.yes, '=1+1\n"x"', self.modified(u)
            return [*identity, *grade, *rest, text_of(self.comments.get(u.login, ""))]

        return [self.header, *map(row, self.users)]

    def download(self):
        return saved(self.rows(), "utf-8-sig")

    def load(self, content):
        header, *rows = parsed(content, "utf-8-sig")
        identifier, grade, modified, comments = (self.header[i] for i in (0, 5, 9, 10))
        users = {self.participant(user): user for user in self.users}
        for row in rows:
            cells = dict(zip(header, row, strict=True))
            user = users[cells[identifier][len(self.word) :]]
            if self.cells(user)[0] and cells[modified] != self.MODIFIED:
                continue
            takes = cells[grade] and 0 <= float(cells[grade]) <= self.maximum
            if takes and user.login not in self.locked:
                self.put(user, self.item, cells[grade])
            if comments in cells:
                self.comments[user.login] = cells[comments]

    def shown_comment(self, login):
        """The comment is stored as HTML."""
        lines = self.comments[login].split("<br>")
        assert not any("<" in line for line in lines)
        return [html.unescape(line) for line in lines]

    def load_feedback(self, content):
        """By participant, the text of their feedback file."""
        files = {}
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            for path in archive.namelist():
                assert not path.startswith((".", "~"))
                _, participant, kind, plugin, _ = PurePosixPath(path).parts[0].split("_", 4)
                assert (kind, plugin) == ("assignsubmission", "file")
                files[participant] = archive.read(path).decode()
        return files


class Gradescope:
    """An autograder's container, in `folder`."""

    def __init__(self, folder, content):
        self.folder = folder
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            assert archive.read("setup.sh").startswith(b"#!/usr/bin/env bash\n")
            assert archive.read("run_autograder").startswith(b"#!/usr/bin/env python3\n")
            assert archive.getinfo("run_autograder").external_attr >> 16 & 0o111
            archive.extractall(folder / "source")
            archive.extract("run_autograder", folder)
        (folder / "results").mkdir()

    def run(self, *users):
        """What the autograder writes for a submission of these users, with no library installed."""
        metadata = {"id": 1, "users": users, "previous_submissions": []}
        (self.folder / "submission_metadata.json").write_text(json.dumps(metadata))
        command = [sys.executable, "-I", "-S", "run_autograder"]
        subprocess.run(command, cwd=self.folder, check=True)
        results = json.loads((self.folder / "results/results.json").read_text())
        assert isinstance(results["score"], int | float)
        for part in (results, *results["tests"]):
            assert part.get("visibility", "visible") in ("visible", "after_published")
            assert part.get("status", "passed") in ("passed", "failed")
            assert "output" not in part or part["output_format"] == "text"  # Else HTML renders.
        return results
