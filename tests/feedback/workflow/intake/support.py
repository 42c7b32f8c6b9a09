"""A course, with a folder in which to write the files that are imported into it."""

import io
import zipfile

from metalearn import feedback as fb
from metalearn.feedback.store import submissions, tables
from metalearn.feedback.store.students import read_students


def zipped(files):
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        for name, data in files.items():
            archive.writestr(name, data)
    return content.getvalue()


def export(*submitted):
    """Gradescope's submissions, from (id, students, code). Student n has the id s<n>."""
    lines, files = ["---"], {}
    for key, numbers, code in submitted:
        lines += [f"submission_{key}:", "  :submitters:"]
        lines += [f"  - :name: Student N{n}\n    :sid: s{n}" for n in numbers]
        files[f"submission_{key}/sum.py"] = code
    return files | {"submission_metadata.yml": "\n".join(lines) + "\n"}


def evaluations(items, rows, values, method="positive", names="First Name,Last Name"):
    """Gradescope's marks, from rows of (id, student, score, marks as 0 and 1, adjustment)."""
    lines = [
        f"Assignment Submission ID,Question Submission ID,{names},SID,Email,Sections,Score,"
        f"Submission Time,{items},Adjustment,Comments,Grader,Tags"
    ]
    for key, n, score, marks, *extra in rows:
        name = f"Student{',' if ',' in names else ' '}N{n}"
        cells = ",".join("true" if mark == "1" else "false" for mark in marks)
        adjustment, comment = (*extra, "", "")[:2]
        lines.append(f"{key},9{key},{name},s{n},,,{score},noon,{cells},{adjustment},{comment},G,")
    blanks = "," * (4 + names.count(","))
    footer = ["", f"Point Values{blanks}{values}", f"Rubric Numbers{blanks},1.1"]
    return "\n".join([*lines, *footer, *[f"Scoring Method,{method}"] * bool(method)]) + "\n"


class Desk:
    def __init__(self, course, folder):
        self.course, self.folder = course, folder

    def file(self, name, content):
        content = zipped(content) if isinstance(content, dict) else content
        path = self.folder / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    def add(self, content, name="", **choices):
        """Imports a sheet's text or a zip's files, by default as the question `q`."""
        path = self.file(name or ("q.zip" if isinstance(content, dict) else "q.csv"), content)
        return fb.import_work(self.course, path, **choices)[0]

    def roster(self, text, **choices):
        return fb.import_roster(self.course, self.file("class.csv", text), **choices)

    def book(self, question="q"):
        return fb.read_gradebook(self.course, question)

    def marks(self, question="q"):
        book = self.book(question)
        return dict(zip(book.submission_ids, book.marks.tolist(), strict=True))

    def scores(self, question="q"):
        book = self.book(question)
        return dict(zip(book.student_ids, book.scores.tolist(), strict=True))

    def owners(self, question="q"):
        book = self.book(question)
        return dict(zip(book.submission_ids, book.student_ids, strict=True))

    def texts(self, question="q"):
        """By student."""
        found = (
            submissions.read_submission(self.course, question, k) for k in self.owners(question)
        )
        return {each.student_id: each.text for each in found}

    def students(self):
        return {each.student_id: each for each in read_students(self.course)}

    def state(self):
        """Every row, apart from what an import may change for good."""
        found = {}
        for table, columns in tables.schema(self.course).items():
            if table not in ("settings", "journal"):
                names = ", ".join(f'"{c.name}"' for c in columns if c.name != "revision")
                found[table] = sorted(self.course.rows(f"SELECT {names} FROM {table}"), key=repr)
        return found
