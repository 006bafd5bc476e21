"""The one reader of delimited text. It finds the separator and the header; pandas reads the rest.

Rows are indexed by their line in the file. Columns that pandas cannot read as numbers stay text.
"""

import contextlib
import csv
import heapq
import io
import itertools
import math
import re
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from tdlab._support.types import Array, FilePath

_SEPARATORS = ";\t|, "  # each is likelier inside a cell than the one before
_HEAD_LINES = 100  # that titles and the header must lie within
_THOUSANDS = r"[+-]?[1-9]\d{0,2},\d{3}"
_KEEPS_DIGITS = re.compile(r"0\d+|\d{16,}")  # 007 is a name, and a float would round a long id
# From 3.1 on, pandas reads floats exactly unasked.
_IS_EXACT = tuple(map(int, pd.__version__.split(".")[:2])) >= (3, 1)
_EXACT_FLOATS: dict[str, Any] = {} if _IS_EXACT else {"float_precision": "round_trip"}
_OTHER_FORMATS = re.compile(
    r"\.(xls.?|ods|mat|mtx|parquet|feather|h5|hdf5|jsonl?|pkl|pickle|pt|rds|rdata|gz|bz2|xz|zip)"
)


class Row(NamedTuple):
    cells: list[str]
    end: int  # the number of its last line


@contextlib.contextmanager
def opened(path: FilePath) -> Iterator["Text"]:
    """Errors within name the file."""
    try:
        if _OTHER_FORMATS.fullmatch(suffix := Path(path).suffix.lower()):
            raise ValueError(f"tdlab does not read {suffix} files; save it as CSV, .npy or .npz")
        yield Text(Path(path))
    except UnicodeDecodeError as error:
        raise ValueError(f"{path} is not UTF-8 ({error.reason}); save it as CSV UTF-8") from None
    except (ValueError, csv.Error) as error:
        raise ValueError(f"{path}: {str(error).strip()}") from None


def parsed(text: str) -> float:
    """NaN unless it is a number."""
    text = text.strip().replace(",", ".").replace("\N{MINUS SIGN}", "-")
    try:
        return float(text[:-1]) / 100 if text.endswith("%") else float(text.replace("_", "?"))
    except ValueError:
        return np.nan


class Text:
    """A file, or bytes in its place. pandas reads a file faster."""

    def __init__(self, source: Path | bytes) -> None:
        self.source = source
        with source.open("rb") if isinstance(source, Path) else io.BytesIO(source) as file:
            head = b"".join(itertools.islice(file, _HEAD_LINES))
        self.head = head.splitlines(keepends=True)[:_HEAD_LINES]
        self.lines = [line.decode("utf-8-sig") for line in self.head]

    def data(self) -> bytes:
        return self.source.read_bytes() if isinstance(self.source, Path) else self.source

    def rows(self, separator: str, after: int = 0) -> Iterator[Row]:
        """Those of the head that hold something."""
        lines = (line.strip(" ") for line in self.lines[after:])
        reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
        for cells in reader:
            if any(cells := [cell.strip() for cell in cells]):
                yield Row(cells, after + reader.line_num)

    def separator(self) -> str:
        """By the head's last line, which no title is."""
        last = next((line for line in reversed(self.lines) if line.strip(_SEPARATORS + "\r\n")), "")
        return next((mark for mark in _SEPARATORS if mark in re.sub('".*?"', "", last)), " ")

    def named(self, is_header: Callable[[list[str]], bool]) -> pd.DataFrame | None:
        """The table under the first row that passes, if one does."""
        rows = heapq.merge(
            *(zip(self.rows(x), itertools.repeat(x)) for x in _SEPARATORS), key=lambda x: x[0].end
        )
        found = next(((row, separator) for row, separator in rows if is_header(row.cells)), None)
        if found is None:
            return None
        (header, end), separator = found
        is_comment = header[0] == "#" and separator == " "
        header = trimmed(header[1:] if is_comment else header)
        table = self.body(separator, end)
        # R leaves the row names' column without a header.
        quoted = "".join(self.lines[end:]).lstrip().startswith('"')
        if table.shape[1] == len(header) + 1 and (quoted or separator != ","):
            header = ["", *header] if table.iloc[:, -1].notna().all() else header
        if table.shape[1] > len(header):
            beyond = table.iloc[:, len(header) :].notna().any(axis=1)
            raise ValueError(
                f"line {beyond.idxmax()} has more cells than the header's {len(header)}; "
                "quote cells that hold the separator, and write decimal points"
            )
        table = table.reindex(columns=range(len(header)))
        if all(table[i].dtype.kind == "O" for i, name in enumerate(header) if name):
            again = [table[i] == name for i, name in enumerate(header) if name]
            table = table[~np.all(again, axis=0)]  # the header of a file that was joined on
        return table.set_axis(header, axis=1)

    def body(self, separator: str, after: int) -> pd.DataFrame:
        rows = [row.cells for row in self.rows(separator, after)]
        if not rows:
            raise ValueError("there are no rows of data; add some, or check the path")
        columns = [set(column) - {""} for column in itertools.zip_longest(*rows, fillvalue="")]
        numbers = {cell for column in columns for cell in column if not math.isnan(parsed(cell))}
        sure = any("," in cell and not re.fullmatch(_THOUSANDS, cell) for cell in numbers)
        decimal = "," if sure and separator != "," and "." not in "".join(numbers) else "."
        readable = {cell for cell in numbers if not _KEEPS_DIGITS.fullmatch(cell)}
        readable |= {"True", "False"}
        source = self.source
        if after > 1:  # pandas counts a quoted title of two lines as one
            source = b"\n" * after + self.data()[sum(map(len, self.head[:after])) :]
        try:
            with warnings.catch_warnings(action="ignore", category=pd.errors.DtypeWarning):
                table: pd.DataFrame = pd.read_csv(
                    io.BytesIO(source) if isinstance(source, bytes) else source,
                    skiprows=after,
                    sep=r"\s+" if separator == " " else separator,
                    header=None,
                    names=range(len(columns)),
                    dtype={i: "category" for i, x in enumerate(columns) if not x <= readable},
                    decimal=decimal,
                    keep_default_na=False,
                    na_values=[""],
                    skip_blank_lines=False,
                    skipinitialspace=True,
                    **_EXACT_FLOATS,
                )
        except pd.errors.ParserError as error:
            cause = str(error).rpartition("error: ")[2].strip()
            raise ValueError(f"{cause}; mend that row") from None
        table.index = pd.RangeIndex(after + 1, after + 1 + len(table))
        while not columns.pop() and table.iloc[:, -1].isna().all():
            table = table.iloc[:, :-1]
        table.attrs["decimal"] = decimal
        return table.dropna(how="all") if table[0].hasnans else table


def trimmed(cells: list[str]) -> list[str]:
    return cells[: max((i + 1 for i, cell in enumerate(cells) if cell), default=0)]


def each_distinct(name: str, column: pd.Series, parse: Callable[[str], Any], wanted: str) -> Array:
    """Parses each distinct cell once. `parse` gives NaN for one that will not do."""
    codes, cells = pd.factorize(column)
    values = np.array([parse(str(cell).strip()) for cell in [*cells.tolist(), ""]], float)[codes]
    if (bad := np.isnan(values)).any():
        cell = column.iloc[bad.argmax()]
        found = "missing" if pd.isna(cell) else repr(str(cell))
        cause = ", a spreadsheet error" * found.startswith("'#")
        raise ValueError(f"line {column.index[bad][0]}: {name} is {found}{cause}; write {wanted}")
    return values


def numbers(name: str, column: pd.Series) -> Array:
    if column.dtype.kind in "iuf" and not column.hasnans:
        return column.to_numpy(float)
    texts = column[[isinstance(cell, str) for cell in column]].astype(str).str.strip()
    commas = texts[texts.str.fullmatch(r"\S*\d,\d\S*")]
    points = texts[texts.str.contains(r"\.\d")]
    if column.attrs.get("decimal") == ",":
        unclear = points
    else:
        unclear = commas if len(points) or commas.str.fullmatch(_THOUSANDS).all() else commas[:0]
    if len(unclear):
        raise ValueError(
            f"line {unclear.index[0]}: {name} is {unclear.iloc[0]!r}, which is ambiguous: a comma "
            "or a point could mark decimals or thousands. Write decimal points and no other mark"
        )
    return each_distinct(name, column, parsed, wanted="a number")
