import csv
import json
import shutil

import pytest
import tiny

from modeling_emoelicitor.evaluation.ratings import read_ratings
from modeling_emoelicitor.evaluation.sheets import INSTRUCTIONS, KEY, SHEET, write_rating_sheet
from modeling_emoelicitor.evaluation.systems import Questions


def write(folder, reply="x"):
    rows = [row | {"system": "=Be brief."} for row in tiny.ROWS[1:3]]
    questions = Questions([row | {"id": i, "reaction": 0} for i, row in enumerate(rows)], tiny.REACTIONS)
    folder.mkdir(exist_ok=True)
    write_rating_sheet(questions, {"a": [[f"{reply}1"] * 3, [f"{reply}2"] * 3], "b": [["y"] * 3] * 2}, folder)


def rows_of(folder):
    with (folder / SHEET).open(encoding="utf-8-sig", newline="") as file:
        return list(csv.reader(file))


def fill(folder, name, marks, separator=",", title=""):
    """`marks` go by a reply's text, which is all that a rater knows. Other replies get three 1s."""
    header, *rows = rows_of(folder)
    with (folder / name).open("w", newline="", encoding="utf-8") as file:
        file.write(title)
        filled = [[*row[:4], *marks.get(row[3], (1, 1, 1))] for row in rows]
        csv.writer(file, delimiter=separator).writerows([[cell.upper() for cell in header], *reversed(filled), []])
    return folder / name


def test_a_sheet_shows_speakers_and_the_human_reply_and_no_system(tmp_path):
    write(tmp_path)
    header, *rows = rows_of(tmp_path)
    assert header[4:] == ["sense", "grounded", "reaction"]
    assert all(f"**{name}.**" in (tmp_path / INSTRUCTIONS).read_text() for name in header[4:])
    assert rows[0][1] == "Instructions to the replier: =Be brief.\nReplier: how was the test\nThem: I failed it again"
    assert {row[3] for row in rows[:3]} == {"x1", "y", tiny.REPLIES["happiness"]}
    assert not {"a", "b", "human"} & {cell for row in rows for cell in row}


def test_usable_rates_and_kappa(tmp_path):
    write(tmp_path)
    first = fill(tmp_path, "1.csv", {"x1": ("1,0", "0E+00", 1), "y": (1, 1, 0)})
    second = fill(tmp_path, "2.csv", {"x2": (1, 1, "no"), "y": ("Yes", 1, 0)}, ";", "My ratings\n\n")
    result = read_ratings(tmp_path / KEY, [first, second])
    shares = {
        name: [rates[q] for q in ("usable", "sense", "grounded", "reaction")] for name, rates in result["rates"].items()
    }
    assert shares == {"a": [0.5, 1, 0.75, 0.75], "b": [0, 1, 1, 0], "human": [1, 1, 1, 1]}
    assert result["rates"]["a"]["grounded_interval"] == [0.5, 1]
    chance = (7 / 12) ** 2 + (5 / 12) ** 2
    assert result["fleiss_kappa"]["reaction"] == pytest.approx((5 / 6 - chance) / (1 - chance))
    assert result["fleiss_kappa"]["sense"] is None
    with pytest.raises(ValueError, match=r"row \d: grounded is '', not 0 or 1"):
        read_ratings(tmp_path / KEY, [fill(tmp_path, "3.csv", {"x1": (1, "", 1)})])


def test_one_rater_is_never_counted_twice(tmp_path):
    write(tmp_path)
    sheet = fill(tmp_path, "1.csv", {})
    for other in (sheet, shutil.copy(sheet, tmp_path / "1 (copy).csv")):
        with pytest.raises(ValueError, match="count one rater twice"):
            read_ratings(tmp_path / KEY, [sheet, other])


def test_a_key_is_never_overwritten_or_taken_for_another_sheets(tmp_path):
    write(tmp_path)
    sheet = fill(tmp_path, "1.csv", {})
    (tmp_path / SHEET).unlink()
    with pytest.raises(FileExistsError, match=KEY):
        write(tmp_path, "z")
    write(tmp_path / "second", "z")
    with pytest.raises(ValueError, match="Is that the key of this sheet"):
        read_ratings(tmp_path / "second" / KEY, [sheet])
    with pytest.raises(ValueError, match=f"is not the {KEY}"):
        read_ratings(sheet, [sheet])


def test_a_sheet_with_the_papers_questions_is_still_read(tmp_path):
    (tmp_path / KEY).write_text(json.dumps({1: "a", 2: "b"}))
    (tmp_path / SHEET).write_text("item,reply,grammar,coherence,emotion\n2,y,1,0,0\n1,x,1,1,0\n")
    assert read_ratings(tmp_path / KEY, [tmp_path / SHEET])["rates"]["a"] == {
        "grammar": 1,
        "coherence": 1,
        "emotion": 0,
    }
