"""Seeded damage to files, and the check that a reader takes it or names the file."""

import io
import random
import re
import zipfile

_TOKEN = re.compile(rb'"[^"\n]*"|[\w.-]+|.', re.DOTALL)
_ODD = [
    *b"0 -1 1.5 1e999 99999999999999999999 NaN null true [] {} [[1]] x *1 &1 ? !!set --- <".split(),
    *(b"", b" ", b'"', b'""', b'"\\ud800"', b",", b";", b"\t", b"\n", b"\r", b"\0", b"\xff"),
    *("\u2028".encode(), "²".encode(), b"[" * 2000, b"9" * 5000),
]


def damaged(content, rng):
    """`content` with a byte, a word, a line or its end changed."""
    at = rng.randrange(len(content))
    kind = rng.choice(["cut", "byte", "byte", "word", "word", "word", "line"])
    if kind == "cut":
        return content[:at]
    if kind == "byte":
        return content[:at] + rng.randbytes(1) + content[at + 1 :]
    if kind == "line":
        lines = content.splitlines(keepends=True)
        lines[rng.randrange(len(lines))] = rng.choice([b"", *lines])
        return b"".join(lines)
    tokens = _TOKEN.findall(content)
    tokens[rng.randrange(len(tokens))] = rng.choice(rng.choice([_ODD, _ODD, tokens]))
    return b"".join(tokens)


def damaged_zip(content, rng):
    """The archive with damage to itself, or to a member whose checksum then holds."""
    if rng.random() < 0.5:
        # By position alone, since an archive's time stamps differ between runs.
        at, lost = rng.randrange(len(content)), rng.choice([1, 1, 1, 10, len(content)])
        return content[:at] + rng.randbytes(1) + content[at + lost :]
    result = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(content)) as old, zipfile.ZipFile(result, "w") as new:
        chosen = rng.choice([member for member in old.infolist() if member.file_size])
        for member in old.infolist():
            data = old.read(member)
            new.writestr(member, damaged(data, rng) if member is chosen else data)
    return result.getvalue()


def fuzz(paths, read, rounds, *, named=None, refusal=ValueError):
    """Damages one of `paths` at a time. `read()` must return, or refuse with the file's name.

    `named` is what a refusal must hold instead, where a fault may lie between several files.
    """
    read()
    rng, refusals = random.Random(0), []
    for _ in range(rounds):
        whole = (path := rng.choice(paths)).read_bytes()
        path.write_bytes((damaged_zip if whole.startswith(b"PK") else damaged)(whole, rng))
        try:
            read()
        except (refusal, OSError) as error:
            refusals.append((str(named or path.name), str(error)))
        path.write_bytes(whole)
    assert refusals
    assert not [message for name, message in refusals if name not in message]
