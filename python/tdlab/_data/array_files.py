"""Reads the arrays that an experiment file names."""

import re
import zipfile
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse as sp

from tdlab._data.numbers import number_parser
from tdlab._support.types import Array

_COMMENT = re.compile(r"#(?![A-Z/0]+[!?]|N/A).*")  # not a spreadsheet's #DIV/0! or #NAME?


def _table(text: str) -> Array:
    """Bare numbers. With semicolons or tabs between them, they may have decimal commas."""
    uncommented = (_COMMENT.sub("", line) for line in text.splitlines())
    trimmed = (re.sub(r"[\s,;|]+$", "", line) for line in uncommented)
    lines = {number: line for number, line in enumerate(trimmed, 1) if line}
    separator = next((mark for mark in ";\t|," if any(mark in x for x in lines.values())), None)
    cells = {
        number: [cell.strip(' "') for cell in line.split(separator)]
        for number, line in lines.items()
    }
    parse = number_parser("an entry", pd.Series(cells, dtype=object).explode())
    rows = []
    for number, row in cells.items():
        try:
            rows.append(list(map(parse, row)))
        except ValueError:
            raise ValueError(
                f"line {number} is {lines[number][:60]!r}; keep only numbers, or start it with #"
            ) from None
        if len(row) != len(rows[0]):
            raise ValueError(
                f"line {number} has {len(row)} numbers but the first has {len(rows[0])}"
            )
    return np.array(rows)


def read_array(path: Path) -> Any:
    """A .npy file, a SciPy sparse .npz file, or text."""
    try:
        if path.suffix.lower() == ".npy":
            return np.load(path)
        if path.suffix.lower() == ".npz":
            return sp.load_npz(path)
        return _table(path.read_text("utf-8-sig"))
    except (ValueError, EOFError, zipfile.BadZipFile) as error:
        raise ValueError(f"{path} cannot be read as an array: {error}") from None
