"""Reads a matrix or a vector: from NumPy's files, or from text with or without labels."""

import itertools
import re
import zipfile
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse as sp

from tdlab._data import headers, records, tables

_COMMENT = re.compile(rb"(?m)(?<![^\s\xbf])#(?![A-Z/0]+[!?]|N/A)[^\r\n]*")  # not #DIV/0! or #N/A
_ONE_NUMBER = re.compile(r"\s*[-+\N{MINUS SIGN}]?\d+(,\d+)?\s*")


def is_binary(path: Path) -> bool:
    return bool(re.search(r"\.npy$|\.npz(:.+)?$", path.name, re.IGNORECASE))


def _from_numpy(path: Path, role: str) -> Any:
    """bundle.npz:P picks an array, and so does a name that suits the role."""
    file, _, name = path.name.partition(":")
    try:
        found = np.load(path.with_name(file))
        if isinstance(found, np.ndarray):
            return found
        with found:
            if {"format", "shape", "data"} <= set(found):
                return sp.load_npz(path.with_name(file))
            wanted = headers.role_of(role) or role
            names = [
                x for x in found if x == name or (not name and wanted in (x, headers.role_of(x)))
            ]
            names = list(found) if len(found) == 1 and not name else names
            if len(names) != 1:
                raise ValueError(f"it holds {list(found)}; pick one, as in '{file}:{min(found)}'")
            return found[names[0]]
    except (ValueError, EOFError, zipfile.BadZipFile) as error:
        raise ValueError(f"{path} cannot be read as an array: {error}") from None


def _is_number(cell: object) -> bool:
    return not np.isnan(tables.parsed(str(cell)))


def _counts_up(cells: Any) -> bool:
    """0, 1, 2, ... or 1, 2, 3, ..., as pandas and R number rows and columns."""
    numbers = [tables.parsed(str(cell)) for cell in cells]
    return numbers in (list(range(len(numbers))), list(range(1, len(numbers) + 1)))


def _is_data(cells: list[str], last: list[str]) -> bool:
    """Whether a row of the head is, given one that is."""
    first, *rest = cells
    if _is_number(first) or any(cell.startswith("#") for cell in cells):
        return True
    if len(cells) != len(last) or not any(map(_is_number, rest)):
        return False
    heads_labels = headers.plain(first) in ("", "state", "from") or _is_number(last[0])
    return not (heads_labels and all(map(_is_number, rest)))


def _split(text: tables.Text, separator: str) -> tuple[list[str], int]:
    """The header, if there is one, and the last line above the data."""
    rows = [(tables.trimmed(row.cells), row.end) for row in text.rows(separator)]
    above = list(itertools.takewhile(lambda row: not _is_data(row[0], rows[-1][0]), rows))
    if len(above) == len(rows):
        raise ValueError("it has no row of numbers; separate them by commas, semicolons or tabs")
    if not above:
        return [], 0
    cells, end = above[-1]
    width = len(rows[-1][0])
    fits = len(cells) == width or (len(cells) == width - 1 and width > 2)  # R writes no corner
    return cells if fits else [], end


def _has_row_labels(table: pd.DataFrame, square: bool) -> bool:
    corner, *names = table.columns
    first = table.iloc[:, 0]
    if first.dtype.kind == "O" and not all(map(_is_number, first.dropna())):
        return not any(str(cell).startswith("#") for cell in first)
    if square and len(names) == len(table) and _counts_up(first):
        return True
    if not isinstance(corner, str) or _is_number(corner):
        return False
    if not corner or all(map(_is_number, names)):
        return True
    could_be_a_state = square and table.shape[0] == table.shape[1]
    return not could_be_a_state and (
        headers.is_counter(corner) or headers.role_of(corner) == "state"
    )


def with_row_labels(table: pd.DataFrame, *, square: bool) -> pd.DataFrame:
    """Moves the first column to the index, if it holds labels."""
    texts = [i for i, kind in enumerate(table.dtypes) if kind.kind == "O"]
    if len(texts) == 1 and headers.role_of(table.columns[texts[0]]) == "state":
        table = table.iloc[:, [*texts, *(i for i in range(table.shape[1]) if i != texts[0])]]
    if table.shape[1] < 2 or not _has_row_labels(table, square):
        return table
    return table.iloc[:, 1:].set_axis(pd.Index(table.iloc[:, 0].array, name="state"))


def _separator(text: tables.Text, *, may_be_a_column: bool) -> str:
    separator = text.separator()
    if not may_be_a_column or separator not in ", ":
        return separator
    lines = [_ONE_NUMBER.fullmatch(line) for line in text.lines if re.search(r"\d", line)]
    commas = [line and line[1] for line in lines]
    if not (all(lines) and any(commas)):
        return separator
    if all(commas):
        raise ValueError(
            "the comma is ambiguous: it could mark decimals or separate two columns. Write "
            "decimal points, or put a space after each comma between columns"
        )
    return ";"


def _as_labels(cells: pd.Series) -> pd.Index:
    (labels,) = records.labels([cells], listed=True)
    index: pd.Index = pd.Index(list(labels))
    return index


def _from_text(text: tables.Text, n_rows: int | None) -> Any:
    if b"#" in (data := text.data()):
        text = tables.Text(_COMMENT.sub(b"", data))
    separator = _separator(text, may_be_a_column=n_rows is not None)
    header, end = _split(text, separator)
    table = text.body(separator, end)
    # A header of numbers shows only by there being a row too many.
    wanted = table.shape[1] if n_rows is None else n_rows
    if not header and len(table) == wanted + 1 and _counts_up(table.iloc[0]):
        header = [str(int(tables.parsed(str(x)))) for x in table.iloc[0]]
        table = table.iloc[1:]
    lines_read = table.index
    if header:
        table = table.set_axis([""] * (table.shape[1] - len(header)) + header, axis=1)
    labelled = with_row_labels(table, square=n_rows is None)
    cells = labelled.set_axis(table.index)
    cells.attrs = table.attrs
    if all(kind.kind in "iuf" for kind in cells.dtypes) and cells.notna().all(axis=None):
        values = cells.to_numpy(float)
    else:
        values = np.column_stack([tables.numbers("an entry", x) for _, x in cells.items()])
    if labelled is table and not header:
        return values
    frame = pd.DataFrame(values, columns=cells.columns if header else None)
    if header and n_rows is None:
        frame.columns = _as_labels(pd.Series(cells.columns))
    if labelled is not table:
        if labelled.index.hasnans:
            raise ValueError(f"line {lines_read[labelled.index.isna()][0]} has no label; write one")
        frame.index = _as_labels(labelled.index.to_series()).rename("state")
    return frame


def read_array(path: Path, role: str = "P", n_rows: int | None = None) -> Any:
    """An array, a sparse matrix, or a DataFrame if it has labels.

    `n_rows` is the number of states, for anything but P.
    """
    if is_binary(path):
        return _from_numpy(path, role)
    with tables.opened(path) as text:
        return _from_text(text, n_rows)
