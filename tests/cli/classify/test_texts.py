"""`metalearn classify`, on tables of texts as people have them."""

import shutil
from pathlib import Path

import numpy as np
import pytest

from .support import is_private, refusal, written

TABLE = """\ufeffSurvey;;;
id;Text;Label;change
007;return x - 1;Code;-1.5
2;return x - 2; code ;
3;return x - 3;Code.
4;the water is warm;NA;=1+1
5;the water is warm too;NA;
id;Text;Label;change
6;"the water
is warm";;
7;return x - 4;;
8; ;;
"""


def test_a_table_keeps_its_rows_and_its_output_can_be_the_next_input(
    tiny_roberta, tmp_path, monkeypatch
):
    monkeypatch.setattr("metalearn.text.tokens.MAX_CHARACTERS", 30_000)
    (tmp_path / "in.csv").write_text(TABLE + f"9;{'~' * 40_000};;", "utf-8", newline="\r\n")
    rows, result = written("in.csv", f"--encoder={tiny_roberta}")
    assert rows[0] == ["id", "Text", "Label", "change", "prediction", "probability"]
    assert rows[1] == ["007", "return x - 1", "Code", "-1.5", "Code", "1"]
    assert (rows[4][3], rows[6][1]) == ("'=1+1", "the water\nis warm")
    assert [row[4] for row in rows[1:]] == [*["Code"] * 3, *["NA"] * 3, "Code", "", ""]
    assert "row 11 (line 12): it has no text" in result.stderr
    assert "row 12 (line 13): The text that starts" in result.stderr
    shutil.copy("out.csv", "again.csv")
    assert written("again.csv", f"--encoder={tiny_roberta}")[0] == rows


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("text,class\na,x", "no column 'label', only text, class"),
        ("text,label\na,x\nb,y", "Every row of in.csv has a label"),
        ("text,label\na,x\nb,X\nc,NA", "two or more classes, and has only 'x'"),
        ("text,label,Prediction\na,x", "a column 'Prediction'"),
        ("text,label\na,b,x", "row 2: 'x' stands past the header"),
    ],
)
def test_a_bad_table_is_refused_before_an_encoder_is_needed(content, message, tmp_path):
    (tmp_path / "in.csv").write_text(content)
    assert message in refusal("in.csv", "--encoder=./missing")


@pytest.fixture
def table(tiny_roberta):
    def table(content):
        Path("in.csv").write_text(content, "utf-8")
        return "in.csv", f"--encoder={tiny_roberta}"

    return table


def test_labels_typed_into_the_output_are_not_overwritten(table):
    written(*table("text,label\nx = 1,code\nwarm water,prose\n=x,\nice,\n"))
    arguments = table("text,label\nx = 1,python\nwarm water,prose\n=x,\nice,\n")
    written(*arguments)
    typed = Path("out.csv").read_text("utf-8").replace("=x,", "=x,python")
    Path("out.csv").write_text(typed, "utf-8")
    assert "has labels that in.csv lacks, such as that of '=x'" in refusal(*arguments)
    assert Path("out.csv").read_text("utf-8") == typed
    assert written(*table(typed))[0][3][1:] == ["python", "python", "1"]


@pytest.mark.parametrize(
    ("rows", "examples"),
    [
        ("a,x\nb,y\nc,NA\n,\nExported today", "x 1, y 1"),
        ("a,'+\nb,'-\nc,+\nd,-\ne,", "+ 2, - 2"),
        ("a,1.0\nb,0.0\nc,1\nd,0\ne,", "0.0 2, 1.0 2"),
        ("a,x\n\ufeffText,Label\nb,y\nc,", "x 1, y 1"),
    ],
)
def test_how_a_table_was_saved_makes_no_further_class(table, rows, examples):
    assert f"Examples: {examples}\n" in written(*table(f"text,label\n{rows}\n"))[1].stdout


def test_a_class_without_a_text_is_refused_and_a_result_is_private(tiny_roberta, tmp_path):
    arguments, rows = ("in.csv", f"--encoder={tiny_roberta}"), "text,label\nair,a\nx,b\nwarm,\n"
    (tmp_path / "in.csv").write_text(f"{rows},c\n")
    assert "no text that can be read of the class 'c'" in refusal(*arguments)
    (tmp_path / "in.csv").write_text(rows)
    written(*arguments)
    assert is_private("out.csv")


def test_the_rows_to_label_next_are_the_outputs(table):
    rows, result = written(*table("Survey\n\ntext,label\nx = 1,code\n\nwater,prose\nice,\n"))
    assert "output row 4: 'ice'" in result.stdout
    assert rows[4 - 1][0] == "ice"


def test_texts_are_classified_tomorrow_by_a_saved_classifier(table):
    rows = "text,label\nx = 1,code\nx = 2,code\nwarm water,prose\nwarm air,prose\n"
    assert "Predicted" not in written(*table(rows), "--save=saved.msgpack")[1].stdout
    Path("new.csv").write_text("id,Text\n1,x = 3\n2,warm water too\n")
    rows, result = written("new.csv", "--load=saved.msgpack")
    assert [row[2] for row in rows] == ["prediction", "code", "prose"]
    assert result.stdout.startswith("Predicted: code 1, prose 1\n")


@pytest.mark.parametrize(
    ("one", "other"), [("a;b", "B ; a"), ("a|b", "b|a"), ("a, b", "b,a"), ("['a', 'b']", "a;b;")]
)
def test_several_labels_in_any_order_make_no_further_class(table, one, other):
    rows = f'x = 1,a\nx = 2,a\nwarm,b\nwarm air,b\nx warm,"{one}"\nwarm x,"{other}"\nx = 3,\n'
    arguments = table(f"text,label\n{rows}")
    found, result = written(*arguments)
    assert "Examples: a 4, b 4\n" in result.stdout
    assert [row[2] for row in found[5:]] == ["a; b", "a; b", "a"]
    assert written(*arguments)[0] == found


def test_a_text_like_no_class_is_counted_and_the_accuracy_says_what_it_is(table, monkeypatch):
    def transform(self, texts):
        rows = [np.random.default_rng(list(text.encode())).normal(size=50) for text in texts]
        return np.array(
            [{"a": 1 + r, "b": r - 1, "c": 6 * r}[t[0]] for t, r in zip(texts, rows, strict=True)]
        )

    monkeypatch.setattr("metalearn.classify.TextFeatures.transform", transform)
    known = "".join(f"{kind}{i},{kind}\n" for kind in "ab" for i in range(8))
    rows, result = written(*table(f"text,label\n{known}a9,\nb9,\nc9,\n"))
    assert [row[2] for row in rows[-3:]] == ["a", "b", ""]
    assert "with no prediction: 1 (output row 20: 'c9')" in result.stdout
    assert "As the mean over classes: 100%" in result.stdout
    assert "For the mix that was predicted: 100%" in result.stdout
