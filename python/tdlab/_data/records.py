"""Reads the columns of a log or of an edge list, from a file or a DataFrame."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from tdlab._data import headers, numbering, tables
from tdlab._data.headers import Columns

_FLAG_ROLES = ("terminated", "done", "truncated", "last")
_FLAGS = dict.fromkeys(["1", "1.0", "true", "t", "yes", "y", "wahr", "vrai"], 1)
_FLAGS |= dict.fromkeys(["0", "0.0", "false", "f", "no", "n", "falsch", "faux", ""], 0)
_EXACT = 2**53  # floats tell whole numbers apart up to here


def table_of(text: tables.Text, columns: Columns) -> pd.DataFrame | None:
    return text.named(lambda cells: headers.names_states(cells, columns))


def _flag(text: str) -> float:
    number = tables.parsed(text)
    return _FLAGS.get(text.lower(), number if number in (0, 1) else np.nan)


def _looks_like_flags(header: object, column: pd.Series) -> bool:
    if column.dtype.kind in "iuf":
        binary = column.min() == 0 and column.max() == 1 and (column.dropna() % 1 == 0).all()
        return bool(binary) and not headers.is_counter(header)
    cells = column.dropna().astype(object) if column.dtype == object else column.dropna()
    texts = {str(cell).strip().lower() for cell in cells.astype(str).unique()[:8]}
    return bool(texts) and texts <= _FLAGS.keys()


def _whole(text: str) -> int | None:
    """In any spelling, except that 007 is a name."""
    if re.fullmatch(r"[+-]?(0|[1-9]\d*)", text):
        return int(text)
    number = tables.parsed(text)
    named = re.fullmatch(r"0\d+|.*%|.*,\d{3}", text)
    return int(number) if number.is_integer() and abs(number) < _EXACT and not named else None


def _holds_whole_numbers(column: pd.Series) -> bool:
    """Missing cells do not count."""
    if column.dtype.kind not in "iuf":
        return False
    cells = column.to_numpy()
    return cells.dtype.kind in "iu" or not (np.abs(cells - np.rint(cells)) > 0).any()


def _as_texts(cells: Any) -> list[str]:
    if cells.dtype.kind == "f":
        return [str(cell).removesuffix(".0") for cell in cells.tolist()]
    return [unicodedata.normalize("NFC", str(cell).strip()) for cell in cells.tolist()]


def _refuse_look_alikes(texts: Iterable[str]) -> None:
    spellings: dict[str, str] = {}
    for text in sorted(texts):
        plain = unicodedata.normalize("NFKC", text).casefold().rstrip(".\0")
        if (twin := spellings.setdefault(plain, text)) != text:
            raise ValueError(
                f"the labels {twin!r} and {text!r} differ only in letter case or form; spell them "
                "alike, or if they are two, pass a DataFrame or a log's states="
            )


def labels(columns: Sequence[pd.Series], *, listed: bool = False) -> list[Any]:
    """A file's states or actions. They are numbers only if all in the first column are.

    `listed` says that the caller names them, so look-alikes are meant.
    """
    for column in columns:
        if column.dtype.kind == "f" and column.abs().max() >= _EXACT:
            raise ValueError(
                f"line {column.abs().idxmax()}: {column.name} is too long a number to keep "
                "exactly; put a letter before each"
            )
    if all(map(_holds_whole_numbers, columns)):
        return [column.to_numpy() for column in columns]
    coded = [numbering.factorized(column) for column in columns]
    texts = [_as_texts(cells) for _, cells in coded]
    numbered = all(_whole(text) is not None for text in texts[0] if text)
    names: dict[str, Any] = {text: text for column in texts for text in column if text}
    if numbered:
        names |= {text: number for text in names if (number := _whole(text)) is not None}
    if not listed:
        _refuse_look_alikes(text for text, name in names.items() if isinstance(name, str))
    categories = pd.Index(list(dict.fromkeys(names.values())), dtype=object)
    places = [categories.get_indexer([*map(names.get, own), None]) for own in texts]
    narrow = np.min_scalar_type(-len(categories) - 1)
    return [
        pd.Categorical.from_codes(own.astype(narrow)[codes], categories, validate=False)
        for (codes, _), own in zip(coded, places, strict=True)
    ]


def _refuse_unused_flags(table: pd.DataFrame, places: dict[str, int], columns: Columns) -> None:
    if {"terminated", "done", "discount"} & places.keys() or "terminated" in columns:
        return
    for place, header in enumerate(table.columns):
        if place not in places.values() and _looks_like_flags(header, table.iloc[:, place]):
            raise ValueError(
                f"the column {header!r} holds true and false values, and no column says where "
                f"episodes terminate. If this one does, pass columns={{'terminated': {header!r}}}; "
                "if none does, pass columns={'terminated': None}"
            )


def read(
    table: pd.DataFrame,
    columns: Columns,
    required: Sequence[str],
    *,
    from_file: bool,
    listed: bool = False,
) -> dict[str, Any]:
    """Each role's column. A file's text becomes numbers, flags and labels."""
    places = headers.places(list(table.columns), columns, required)
    _refuse_unused_flags(table, places, columns)
    found: dict[str, Any] = {role: table.iloc[:, place] for role, place in places.items()}
    if "probability" not in required:
        found.pop("action", None)
    for role, column in list(found.items()):
        if role in _FLAG_ROLES and column.dtype != bool:
            found[role] = tables.each_distinct(role, column, _flag, wanted="true or false") == 1
        elif from_file and role not in ("state", "next_state", "action", *_FLAG_ROLES):
            found[role] = tables.numbers(role, column)
    if (done := found.pop("done", None)) is not None:
        if {"terminated", "discount"} & found.keys():
            found["last"] = done | found.get("last", False)
        else:
            found["terminated"] = done & np.logical_not(found.get("truncated", False))
    if from_file:
        _read_labels(found, listed)
    return found


def _read_labels(found: dict[str, Any], listed: bool) -> None:
    ended = found.get("terminated", False) | (found.get("discount", 1) == 0)
    for role, excused in ("state", False), ("action", False), ("next_state", ended):
        if role in found and (missing := found[role].isna() & np.logical_not(excused)).any():
            raise ValueError(f"line {missing.idxmax()}: {role} is missing; write a label")
    both = [found["state"], found["next_state"]]
    found["state"], found["next_state"] = labels(both, listed=listed)
    if "action" in found:
        (found["action"],) = labels([found["action"]])
