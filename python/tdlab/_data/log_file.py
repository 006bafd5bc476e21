"""Reads a log from a delimited text file."""

import csv
import itertools
import os
import re
import unicodedata
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from tdlab._data import columns as log_columns
from tdlab._data.numbers import number_parser

_FLAGS = dict.fromkeys(["1", "1.0", "true", "t", "yes", "y"], True)
_FLAGS |= dict.fromkeys(["0", "0.0", "false", "f", "no", "n", ""], False)
_INTEGER = re.compile(r"(0|-?[1-9]\d*)([.,]0+)?")


def _find_header(path: str | os.PathLike[str]) -> tuple[int, str, list[str]]:
    """The header's line number, the separator, and the column names."""
    with open(path, encoding="utf-8-sig", newline="") as file:
        lines = list(itertools.islice(file, 100))
    rows = [
        (
            number,
            separator,
            next(csv.reader([line[:10_000]], delimiter=separator, skipinitialspace=True), []),
        )
        for number, line in enumerate(lines)
        for separator in ",;\t|"
    ]
    return max(
        rows,
        key=lambda row: len(set(map(log_columns.column_name, row[2])) & set(log_columns.REQUIRED)),
        default=(0, ",", []),
    )


def _convert(name: str, column: pd.Series, parse: Callable[[str], Any], wanted: str) -> Any:
    """Parses each distinct text once."""
    codes, texts = pd.factorize(column)
    parsed = np.empty(len(texts), object)
    for code, text in enumerate(texts.tolist()):
        try:
            parsed[code] = parse(text.strip())
        except (KeyError, ValueError):
            line = column.index[(codes == code).argmax()]
            raise ValueError(f"line {line}: {name} is {text!r}; write {wanted}") from None
    return parsed[codes]


def _label_parser(texts: set[str], listed: bool) -> Callable[[str], Any]:
    """States are numbers only if all are, so "007" and "NA" stay what they were."""
    labels = {unicodedata.normalize("NFC", text.strip()) for text in texts} - {""}
    numbered = all(_INTEGER.fullmatch(label) for label in labels)
    spellings: dict[str, str] = {}
    for label in sorted(labels):
        twin = spellings.setdefault(unicodedata.normalize("NFKC", label).casefold(), label)
        if twin != label and not listed:
            raise ValueError(
                f"the states {twin!r} and {label!r} differ only in letter case or form; spell "
                "them alike, or if they are two states, list all in states="
            )

    def parse(text: str) -> Any:
        if not text:
            return None
        return int(re.split("[.,]", text)[0]) if numbered else unicodedata.normalize("NFC", text)

    return parse


def _read(path: str | os.PathLike[str], listed: bool) -> dict[str, Any]:
    skipped, separator, header = _find_header(path)
    places = log_columns.places([name.strip() for name in header])
    table = pd.read_csv(
        path,
        sep=separator,
        header=None,
        skiprows=skipped,
        dtype=object,
        na_filter=False,
        skip_blank_lines=False,
        skipinitialspace=True,
        encoding="utf-8-sig",
    )
    table.index += skipped + 1
    table = table[list(places.values())].set_axis(list(places), axis=1)
    table = table[(table != table.iloc[0]).any(axis=1)]  # the header, wherever it is repeated
    suspects = table[table["reward"] == ""]
    table = table.drop(suspects.index[(suspects.map(str.strip) == "").all(axis=1)])

    if table.empty:
        raise ValueError("there is a header but no transitions under it")
    label = _label_parser({*table["state"].unique(), *table["next_state"].unique()}, listed)
    columns = {}
    for name in places:
        column = table[name]
        if name in log_columns.FLAGS:
            flags = _convert(name, column, lambda text: _FLAGS[text.lower()], "true or false")
            columns[name] = flags.astype(bool)
        elif name.endswith("state"):
            columns[name] = _convert(name, column, label, "a label")
        else:
            numbers = _convert(name, column, number_parser(name, column), "a finite number")
            columns[name] = numbers.astype(float)
    for name, excused in ("state", False), ("next_state", columns.get("terminated", False)):
        if (missing := pd.isna(columns[name]) & np.logical_not(excused)).any():
            raise ValueError(f"line {table.index[missing][0]}: {name} is missing; write a label")
    return columns


def read_columns(path: str | os.PathLike[str], listed: bool) -> dict[str, Any]:
    """`listed` says that the caller names the states, so look-alikes are meant."""
    try:
        return _read(path, listed)
    except UnicodeDecodeError as error:
        raise ValueError(
            f"{path} is not UTF-8 text ({error.reason}); save it as CSV UTF-8"
        ) from None
    except (ValueError, csv.Error) as error:
        raise ValueError(f"{path}: {str(error).strip()}") from None
