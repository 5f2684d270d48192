"""Filled rating sheets, read back as rates and agreement."""

import csv
import io
import json
from collections.abc import Collection, Sequence
from contextlib import suppress
from itertools import combinations
from pathlib import Path
from typing import Any

import numpy as np
from statsmodels.stats.inter_rater import aggregate_raters, fleiss_kappa

from .intervals import with_interval
from .sheets import CRITERIA, KEY

PAPER_CRITERIA = ("grammar", "coherence", "emotion")
WORDS = {"n": "0", "no": "0", "false": "0", "y": "1", "yes": "1", "true": "1"}


def read_ratings(key: Path, sheets: Sequence[Path]) -> dict[str, Any]:
    """Each system's share of 1s for each question, and of usable replies, which have a 1 for all three.

    Fleiss' kappa is given where it is defined: for two raters or more, and mixed marks.
    """
    items, criteria = _read_key(key)
    for first, second in combinations(sheets, 2):
        if first.read_bytes() == second.read_bytes():
            raise ValueError(
                f"{first} and {second} are the same sheet, which would count one rater twice. If two raters did agree "
                "on every item, add a column with the rater's name."
            )
    marks = np.array([_read_sheet(sheet, items, criteria, key) for sheet in sheets])  # (raters, items, criteria)
    columns = {"usable": marks.min(-1), **dict(zip(criteria, np.moveaxis(marks, -1, 0), strict=True))}
    if criteria == PAPER_CRITERIA:
        del columns["usable"]
    systems = np.array(list(items.values()))
    rates: dict[str, dict[str, Any]] = {}
    for system in sorted(set(items.values())):
        rates[system] = {}
        for name, column in columns.items():
            rates[system] |= with_interval(name, column[:, systems == system].mean(0))
    kappa = {
        name: float(fleiss_kappa(aggregate_raters(column.T)[0])) if len(sheets) > 1 and column.std() else None
        for name, column in columns.items()
    }
    return {"raters": len(sheets), "rates": rates, "fleiss_kappa": kappa}


def _read_key(path: Path) -> tuple[dict[str, str], tuple[str, ...]]:
    """Each item's system, and the sheet's questions."""
    try:
        key = json.loads(path.read_bytes())
        if key and all(item.isdigit() for item in key):  # sheets of release 0.3 asked the paper's questions
            return {item: str(system) for item, system in key.items()}, PAPER_CRITERIA
        return {item: entry["system"] for item, entry in key["items"].items()}, tuple(CRITERIA)
    except (ValueError, KeyError, TypeError, AttributeError):
        raise ValueError(f"{path} is not the {KEY} that was written with a sheet.") from None


def _rows_under_header(path: Path, criteria: Sequence[str]) -> list[tuple[int, dict[str, str]]]:
    try:
        text = path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise ValueError(f"{path} is not UTF-8 text. Save it as 'CSV UTF-8'.") from None
    csv.field_size_limit(max(csv.field_size_limit(), len(text)))
    for separator in ",;\t|":
        rows = enumerate(csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True), start=1)
        for _, cells in rows:
            header = [cell.strip().casefold() for cell in cells]
            if {"item", *criteria} <= set(header):
                if twice := [name for name in ("item", *criteria) if header.count(name) > 1]:
                    raise ValueError(f"{path} has two columns named {twice[0]}. Give each rater a file of their own.")
                body = [(number, dict(zip(header, map(str.strip, cells), strict=False))) for number, cells in rows]
                return [(number, row) for number, row in body if any(row.values())]
    raise ValueError(f"{path} has no header with the columns item, {', '.join(criteria)}.")


def _read_sheet(path: Path, items: Collection[str], criteria: Sequence[str], key: Path) -> list[list[int]]:
    marks: dict[str, list[int]] = {}
    for number, row in _rows_under_header(path, criteria):
        item, place = row.get("item", "").casefold(), f"{path}, row {number}"
        if item == "item":  # the header again
            continue
        if item not in items:
            raise ValueError(f"{place}: item {item!r} is not in {key}. Is that the key of this sheet?")
        if item in marks:
            raise ValueError(f"{place}: item {item!r} stands twice.")
        marks[item] = [_mark(row.get(criterion, ""), f"{place}: {criterion}") for criterion in criteria]
    if missing := [item for item in items if item not in marks]:
        raise ValueError(f"{path} lacks {len(missing)} items; the first is {missing[0]}.")
    return [marks[item] for item in items]


def _mark(cell: str, place: str) -> int:
    with suppress(ValueError):
        if (number := float(WORDS.get(cell.casefold(), cell).replace(",", "."))) in (0, 1):
            return int(number)
    raise ValueError(f"{place} is {cell!r}, not 0 or 1.")
