"""The paper's Table 3: a blinded sheet for people to rate, and their filled sheets read back."""

import csv
import io
import json
import random
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from statsmodels.stats.inter_rater import aggregate_raters, fleiss_kappa

from .systems import Questions, Replies

CRITERIA = ("grammar", "coherence", "emotion")
SHEET, KEY = "rating_sheet.csv", "rating_key.json"
MARKS = {"0": 0, "0.0": 0, "0,0": 0, "no": 0, "false": 0, "1": 1, "1.0": 1, "1,0": 1, "yes": 1, "true": 1}


def _as_cell(text: str) -> str:
    """A spreadsheet would run text that starts like a formula."""
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text


def write_rating_sheet(questions: Questions, systems: dict[str, Replies], folder: Path) -> None:
    """Each system's reply for the reaction that really followed, shuffled. Only the key says whose a reply is."""
    items = [
        (name, row, replies[i][row["reaction"]])
        for name, replies in systems.items()
        for i, row in enumerate(questions.rows)
    ]
    random.Random(0).shuffle(items)
    # "x" keeps a sheet that somebody may have filled in.
    with (folder / SHEET).open("x", encoding="utf-8-sig", newline="") as file:
        sheet = csv.writer(file)
        sheet.writerow(["item", "conversation", "wanted reaction", "reply", *CRITERIA])
        for number, (_, row, reply) in enumerate(items, start=1):
            texts = ("\n".join(row["context"]), questions.reactions[row["reaction"]], reply)
            sheet.writerow([number, *map(_as_cell, texts), *[""] * len(CRITERIA)])
    key = {number: name for number, (name, _, _) in enumerate(items, start=1)}
    (folder / KEY).write_text(json.dumps(key), encoding="utf-8")


def _rows_under_header(path: Path) -> list[tuple[int, dict[str, str]]]:
    try:
        text = path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise ValueError(f"{path} is not UTF-8 text. Save it as 'CSV UTF-8'.") from None
    for separator in ",;\t|":
        rows = enumerate(csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True), start=1)
        for _, cells in rows:
            header = [cell.strip().casefold() for cell in cells]
            if {"item", *CRITERIA} <= set(header):
                body = [(number, dict(zip(header, map(str.strip, cells), strict=False))) for number, cells in rows]
                return [(number, row) for number, row in body if any(row.values())]
    raise ValueError(f"{path} has no header with the columns item, {', '.join(CRITERIA)}.")


def _read_sheet(path: Path, items: Sequence[str]) -> list[list[int]]:
    marks: dict[str, list[int] | None] = dict.fromkeys(items)
    for number, row in _rows_under_header(path):
        item = row.get("item", "")
        if item not in marks or marks[item] is not None:
            raise ValueError(f"{path}, row {number}: item {item!r} is not in the key, or stands twice.")
        for criterion in CRITERIA:
            if row.get(criterion, "").casefold() not in MARKS:
                raise ValueError(f"{path}, row {number}: {criterion} is {row.get(criterion, '')!r}, not 0 or 1.")
        marks[item] = [MARKS[row[criterion].casefold()] for criterion in CRITERIA]
    if missing := [item for item, row_marks in marks.items() if row_marks is None]:
        raise ValueError(f"{path} lacks {len(missing)} items; the first is {missing[0]}.")
    return [row_marks for row_marks in marks.values() if row_marks]


def read_ratings(key: Path, sheets: Sequence[Path]) -> dict[str, Any]:
    """Each system's share of 1s, and Fleiss' kappa where it is defined: for two raters or more, and mixed marks."""
    owners = json.loads(key.read_text(encoding="utf-8"))
    marks = np.array([_read_sheet(sheet, list(owners)) for sheet in sheets])  # (raters, items, criteria)
    systems = np.array(list(owners.values()))
    rates = {
        name: dict(zip(CRITERIA, marks[:, systems == name].mean((0, 1)).tolist(), strict=True))
        for name in sorted(set(owners.values()))
    }
    kappa = {
        criterion: float(fleiss_kappa(aggregate_raters(table)[0])) if len(sheets) > 1 and table.std() else None
        for criterion, table in zip(CRITERIA, marks.T, strict=True)
    }
    return {"raters": len(sheets), "rates": rates, "fleiss_kappa": kappa}
