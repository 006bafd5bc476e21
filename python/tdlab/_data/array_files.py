"""Reads the arrays that an experiment file names."""

import re
import zipfile
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse as sp


def _table(text: str) -> Any:
    """Bare numbers. With semicolons or tabs between them, a comma is the decimal mark."""
    separator = next((mark for mark in ";\t|," if mark in text), None)
    rows = []
    for number, line in enumerate(text.splitlines(), 1):
        if not (line := re.sub(r"#.*|[\s,;|]+$", "", line)).strip():
            continue
        try:
            rows.append(
                [float(cell.strip(' "').replace(",", ".")) for cell in line.split(separator)]
            )
        except ValueError:
            raise ValueError(
                f"line {number} is {line[:60]!r}; keep only numbers, or start it with #"
            ) from None
        if len(rows[-1]) != len(rows[0]):
            raise ValueError(
                f"line {number} has {len(rows[-1])} numbers but the first has {len(rows[0])}"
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
