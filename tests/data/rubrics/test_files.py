import json
import random
import re

import pytest

from metalearn import InputError
from metalearn.data.rubrics import Option, Submission, json_lines
from metalearn.data.rubrics.courses import generate_course
from metalearn.data.rubrics.files import read_rubric_set, write_rubric_set

OPTION = {"option_id": "1", "item": "Loop", "name": "Stops short"}
QUESTION = {"question_id": "7", "exam": "2", "prompt": "?", "language": "c", "options": [OPTION]}
SUBMISSIONS = [
    {"submission_id": str(i), "question_id": "7", "student_id": f"{i}0", "text": "a\u2028é\nb"}
    | {"labels": ["1"] * (i % 2)}
    for i in range(1, 5)
]
EPISODE = {"episode_id": "5", "split": "held-out-exam", "question_id": "7", "option_id": "1"}
EPISODE |= {"positive": ["1"], "negative": ["2"], "query": ["4", "3"]}


def lines(*records):
    return "".join(json.dumps(record, ensure_ascii=False) + "\n" for record in records)


FILES = {
    "questions.jsonl": lines(QUESTION, QUESTION | {"question_id": "8"}),
    "submissions.jsonl": lines(*SUBMISSIONS),
    "split.json": '{\n"train": ["8"],\n"held-out-exam": [\n"7"\n]\n}\n',
    "episodes.jsonl": lines(EPISODE),
}


def read(folder, changes):
    for name, text in (FILES | changes).items():
        if text is not None:
            (folder / name).write_bytes(text if isinstance(text, bytes) else text.encode())
    return plain(read_rubric_set(folder))


def plain(data):
    """With lists for arrays, so that sets can be compared."""
    episodes = [(*e[:3], e.task.option, *(r.tolist() for r in e.task[1:])) for e in data.episodes]
    return data._replace(episodes=episodes)


def test_a_clean_folder(tmp_path):
    data = read(tmp_path, {})
    assert data.name == tmp_path.name
    assert data.questions["7"].submissions[0] == Submission("1", "10", "a\u2028é\nb", {"1"})
    assert data.splits == {"train": ("8",), "held-out-exam": ("7",)}
    assert data.episodes == [("5", "held-out-exam", "7", Option(**OPTION), [0], [1], [3, 2])]


def test_splits_and_episodes_are_optional(tmp_path):
    with pytest.raises(FileNotFoundError, match=r"has no questions\.jsonl"):
        read_rubric_set(tmp_path)
    data = read(tmp_path, {"split.json": None, "episodes.jsonl": None})
    assert (data.splits, data.episodes) == ({}, [])


@pytest.mark.parametrize(
    "change",
    [
        lambda text: "\ufeff" + text,
        lambda text: text.replace("\n", "\r\n"),
        lambda text: text.replace("\n", "\r"),
        lambda text: "\n" + text.replace("\n", "\n \n"),
        lambda text: text.rstrip(),
        lambda text: re.sub(r'"(\d+)"', r"\1", text),
        lambda text: re.sub(r'"(\d+)"', r"\1.0", text),
        lambda text: re.sub(r'"(\d+)"', r'" \1 "', text),
        lambda text: text.replace('"c"', '"C"').replace("held-out-exam", "Held_Out Exam"),
        lambda text: text.replace('"text"', '"note": [1], "fault_lines": null, "text"'),
    ],
)
def test_other_spellings_read_the_same(tmp_path, change):
    assert read(tmp_path, {k: change(v) for k, v in FILES.items()}) == read(tmp_path, {})


def submission(**fields):
    return "submissions.jsonl", lines(*SUBMISSIONS) + "\n" + lines(SUBMISSIONS[0] | fields), 6


def new(**fields):
    return submission(submission_id="9", **fields)


def episode(**fields):
    return "episodes.jsonl", lines(EPISODE, EPISODE | {"episode_id": "6"} | fields), 2


@pytest.mark.parametrize(
    ("name", "text", "line", "problem"),
    [
        ("questions.jsonl", lines(QUESTION) + '{"a": \n', 2, "malformed JSON"),
        ("questions.jsonl", "\n[1]", 2, "must be a JSON object"),
        ("questions.jsonl", "[" * 100_000, 1, "nested too deeply"),
        ("questions.jsonl", b"\n\n{\xe9}", 3, "not UTF-8"),
        ("questions.jsonl", '{"question_id": 1}', 1, "'exam' is missing"),
        ("questions.jsonl", lines(QUESTION, QUESTION), 2, "'7' is repeated from line 1"),
        ("questions.jsonl", lines(QUESTION | {"options": [OPTION] * 2}), 1, "'1' is repeated"),
        ("questions.jsonl", lines(QUESTION | {"options": [0] * 1001}), 1, "limit is 1,000"),
        (*submission(), "'1' is repeated from line 1"),
        (*new(labels=["x"]), "has no option 'x'"),
        (*new(labels="1"), "must be a list"),
        (*new(labels=None), "must be a list"),
        (*new(labels_by_grader={"A": ["x"]}), "has no option 'x'"),
        (*new(question_id="x"), "has no question 'x'"),
        (*new(student_id=""), "needs a name or a number"),
        (*new(text=["a"]), "must be text"),
        (*new(text="a" * 1_000_000), "longer than the limit"),
        (*new(fault_lines=[0]), "lines 1 to 2"),
        (*new(fault_lines=[3]), "lines 1 to 2"),
        ("split.json", '{"train": ["7"],\n"validation": ["8",\n7]}', 3, "'train' and again"),
        ("split.json", '{"train": [\n"x"]}', 2, "has no question 'x'"),
        ("split.json", '{"train": [],\n"Train": []}', 2, "is repeated"),
        ("split.json", '{\n"trian": []}', 2, "unknown split 'trian'"),
        ("split.json", '{"train": "7"}', 1, "must be a list"),
        ("split.json", '{\n"train" []}', 2, "malformed JSON"),
        (*episode(episode_id=5), "'5' is repeated"),
        (*episode(question_id="x"), "has no question 'x'"),
        (*episode(option_id="x"), "has no option 'x'"),
        (*episode(split="validation"), "does not put the question '7' in 'validation'"),
        (*episode(query=["x"]), "has no submission 'x'"),
        (*episode(query=["1"]), "'1' is repeated"),
        (*episode(query=[]), "'query' is empty"),
        (*episode(positive=["4"]), "listed as positive"),
        (*episode(negative=["3"]), "listed as negative"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_errors_name_the_file_and_line(tmp_path, name, text, line, problem):
    with pytest.raises(InputError, match=f"{name}, line {line}: .*{re.escape(problem)}"):
        read(tmp_path, {name: text})


@pytest.mark.parametrize("kind", ["questions", "submissions", "episodes"])
def test_an_empty_file_is_refused(tmp_path, kind):
    with pytest.raises(InputError, match=f"has no {kind}"):
        read(tmp_path, {f"{kind}.jsonl": "\n"})


def test_a_student_may_not_be_in_support_and_query(tmp_path):
    with pytest.raises(InputError, match="student '10' is in both"):
        read(tmp_path, {"submissions.jsonl": FILES["submissions.jsonl"].replace('"30"', '"10"')})


@pytest.mark.parametrize("limit", ["MAX_FILE_BYTES", "MAX_LINES"])
def test_large_files_are_refused(tmp_path, monkeypatch, limit):
    monkeypatch.setattr(json_lines, limit, 3)
    with pytest.raises(InputError, match=r"limit (is|of) 3"):
        read(tmp_path, {})


def test_graders_keep_their_order(tmp_path):
    marks = [{"B": ["1"], "A": []}, {"A": [], "B": ["1"]}] * 2
    text = lines(*(s | {"labels_by_grader": m} for s, m in zip(SUBMISSIONS, marks, strict=True)))
    for answer in read(tmp_path, {"submissions.jsonl": text}).questions["7"].submissions:
        assert answer.labels_by_grader == ({"1"}, set())


def test_a_written_set_reads_back(tmp_path):
    course = generate_course(students=12)
    question = course.questions["largest"]
    marks = (frozenset({"prints"}), frozenset())
    odd = Submission("odd", "学生", "\ud800\0\r\n\u2028\\", labels_by_grader=marks)
    question = question._replace(submissions=(*question.submissions, odd), synthetic=True)
    course = course._replace(questions={**course.questions, "largest": question})
    for data in (course, course._replace(splits={}, episodes=())):
        write_rubric_set(tmp_path / "course", data)
        assert plain(read_rubric_set(tmp_path / "course")) == plain(data)


def test_damaged_files_are_read_or_refused_by_name(tmp_path):
    rng, refusals = random.Random(0), []
    values = ["null", "true", "[]", "{}", "[[1]]", '{"a": 1}', "1e999", "NaN", '""', "", "-1", '"']
    for _ in range(150):
        name = rng.choice(sorted(FILES))
        start, end = rng.choice([*re.finditer(r'"[^"]*"|\[[^]]*\]', FILES[name])]).span()
        try:
            read(tmp_path, {name: FILES[name][:start] + rng.choice(values) + FILES[name][end:]})
        except InputError as error:
            refusals.append(str(error))
    assert len(refusals) > 100
    assert all(re.search(r"\.jsonl?, line \d+: ", refusal) for refusal in refusals)
