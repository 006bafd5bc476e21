"""Reads numbers as spreadsheets write them."""

import math
from collections.abc import Callable

import pandas as pd


def number_parser(name: str, cells: pd.Series) -> Callable[[str], float]:
    """For cells indexed by line. A comma marks decimals, unless it could mark thousands."""
    commas = cells[cells.str.contains(",", regex=False)].str.strip()
    pointed = len(commas) > 0 and cells.str.contains(".", regex=False).any()
    if len(commas) and (pointed or commas.str.fullmatch(r"[+-]?[1-9]\d{0,2},\d{3}").all()):
        raise ValueError(
            f"line {commas.index[0]}: {name} is {commas.iloc[0]!r}, whose comma could mark "
            "decimals or thousands; write numbers with a decimal point and no thousands mark"
        )

    def parse(text: str) -> float:
        number = float(text.replace(",", ".").replace("\N{MINUS SIGN}", "-"))
        if not math.isfinite(number):
            raise ValueError(text)
        return number

    return parse
