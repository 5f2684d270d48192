import csv
import itertools
import json

import pytest
import tiny

from data_builder import read_conversations
from emoelicitor_cli import main
from modeling_emoelicitor.workflows import forecast_log, write_forecasts

FORMULA = '=HYPERLINK("x") \x1b[2J é😂\nsecond line'
REPLIES = [*tiny.REPLIES.values(), FORMULA, "the cat " * 3000]


def chat(reply):
    return [{"role": "user", "content": "where is my lunch"}, {"role": "assistant", "content": reply}]


@pytest.fixture
def log(tmp_path):
    path = tmp_path / "log.jsonl"
    path.write_text("".join(json.dumps({"messages": chat(reply)}) + "\n" for reply in REPLIES))
    return path


@pytest.fixture
def predict(checkpoint):
    return lambda *words: main(["predict", "--model", str(checkpoint), "--dtype", "float32", *map(str, words)])


def test_every_reply_gets_its_forecast_and_the_worst_are_printed(predict, elicit, log, tmp_path, capsys):
    assert predict("--input", log, "--output", tmp_path / "out.jsonl", "--top", 4) == 0
    *scored, too_long = rows = [json.loads(line) for line in (tmp_path / "out.jsonl").read_text().splitlines()]
    assert [(row["line"], row["message"], row["reply"].strip()) for row in rows] == [
        (line, 2, reply.strip()) for line, reply in enumerate(REPLIES, start=1)
    ]
    for row in scored:
        expected = {item["label"]: item["score"] for item in elicit.predict("where is my lunch", row["reply"])}
        assert row["probabilities"] == pytest.approx(expected, abs=1e-3)
        assert row["upset"] == row["probabilities"]["anger"]
    assert too_long["reaction"] is None and "Shorten" in too_long["notice"]
    output = capsys.readouterr()
    shown = [line.partition("reply: ")[2] for line in output.out.splitlines() if "reply: " in line]
    assert (len(shown), shown[0]) == (4, tiny.REPLIES["anger"])
    assert "\x1b" not in output.out and "1 more could not be scored" in output.out and "line 5" in output.err


def test_text_stays_text_in_a_spreadsheet(predict, log, tmp_path):
    assert predict("--input", log, "--output", tmp_path / "out.CSV", "--upset", ":joy:", "anger") == 0
    assert (tmp_path / "out.CSV").read_bytes().startswith(b"\xef\xbb\xbf")
    with open(tmp_path / "out.CSV", encoding="utf-8-sig", newline="") as file:
        row = list(csv.DictReader(file))[3]
    assert row["reply"] == f"'{FORMULA}"
    assert float(row["upset"]) == pytest.approx(float(row["p_anger"]) + float(row["p_😂"]), abs=1e-3)


def test_a_table_of_turns_gives_the_repliers_replies(predict, tmp_path, capsys):
    table = tmp_path / "tickets.csv"
    table.write_text("id;speaker;text\n1;Kim;who\n1;Desk;that is your own fault\n1;Kim;oh\n1;Desk;you did so well\n")
    assert predict("--input", table, "--replier", "Desk", "--json") == 0
    found = [(row["speaker"], row["answers"], row["message"]) for row in json.loads(capsys.readouterr().out)]
    assert found == [("Desk", "who", 2), ("Desk", "oh", 4)]


def test_a_log_is_streamed(elicit, log):
    endless = itertools.repeat(next(read_conversations(log)))
    assert next(forecast_log(elicit, endless))["reaction"] == "happiness"


def test_a_failed_run_leaves_the_earlier_output(elicit, log, tmp_path):
    def interrupted():
        yield from forecast_log(elicit, itertools.islice(read_conversations(log), 2))
        raise KeyboardInterrupt

    (output := tmp_path / "out.csv").write_text("earlier")
    with pytest.raises(KeyboardInterrupt):
        write_forecasts(interrupted(), output, elicit.reactions)
    assert (output.read_text(), sorted(tmp_path.iterdir())) == ("earlier", [log, output])


def test_bad_requests_name_their_cause(predict, log, tmp_path, capsys):
    for words, cause in [
        (f"--input {log} --output {log}", "is in the input"),
        (f"--input {tmp_path} --output {tmp_path}/out.csv", "is in the input"),
        (f"--input {log} --output {tmp_path}/out.xlsx", "ends in .csv or .jsonl"),
        (f"--input {log} --output {tmp_path}/absent/out.csv", "no folder"),
        (f"--input {tmp_path}/absent.csv", "does not exist"),
        (f"--input {log} --upset glee", "Unknown reaction 'glee'"),
        (f"who --input {log}", "give no TURN"),
        ("who --reply oh --output out.csv", "--output needs --input"),
        ("--reply oh", "Give the conversation"),
    ]:
        assert predict(*words.split()) == 1
        assert cause in capsys.readouterr().err
