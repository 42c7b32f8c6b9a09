import pytest

from metalearn import InputError
from metalearn._io.tables import TableSpec, read_tables

FIRST = "id,name,text\ns1,A,water\n"


def cells_of(text):
    (table,) = read_tables("joined.csv", text.encode(), TableSpec(["id"], 100, 1000))
    return [row.cells for row in table.rows]


@pytest.mark.parametrize(
    "header",
    [
        "id,name,text",
        "\ufeffid,name,text",
        '\ufeff"id","name","text"',
        "ID, Name ,TEXT",
        "id,name,text,,",
    ],
)
def test_a_joined_files_header_is_no_row(header):
    assert cells_of(f"{FIRST}{header}\ns2,B,ice\n") == [["s1", "A", "water"], ["s2", "B", "ice"]]


@pytest.mark.parametrize(
    "header", ["id,text,name", "\ufeffname,id,text", "id,text", "id,section,name,text"]
)
def test_a_joined_file_with_other_columns_is_refused(header):
    with pytest.raises(InputError, match=r"joined\.csv, row 3: a second header has other columns"):
        cells_of(f"{FIRST}{header}\ns2,ice,B\n")


@pytest.mark.parametrize("row", ["s2,name,text", "id,B,ice", "name,B,text"])
def test_a_row_may_have_words_of_the_header(row):
    assert cells_of(f"{FIRST}{row}\n")[1] == row.split(",")
