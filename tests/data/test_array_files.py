import pytest

from tdlab._data.array_files import read_array


def read(text, folder):
    (path := folder / "P.csv").write_text(text, "utf-8")
    return read_array(path).tolist()


@pytest.mark.parametrize(
    "text", ["0.5,-1.5\n2,0", "# a; b\n0.5 -1.5\n\n2 0 # c", "0,5;\N{MINUS SIGN}1,5;\n;;\n2;0"]
)
def test_each_spelling_reads_alike(text, tmp_path):
    assert read(text, tmp_path) == [[0.5, -1.5], [2, 0]]


@pytest.mark.parametrize("cell", ["#DIV/0!", "#N/A", "#NAME?"])
def test_a_spreadsheets_error_is_no_comment(cell, tmp_path):
    with pytest.raises(ValueError, match=r"line 2: an entry is '#.*spreadsheet"):
        read(f"1,2\n{cell},3", tmp_path)


def test_commas_that_could_mark_thousands_are_refused(tmp_path):
    with pytest.raises(ValueError, match="thousands"):
        read("1,500;2\n3;2,250", tmp_path)
