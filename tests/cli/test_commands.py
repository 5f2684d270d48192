import io
import json
import shutil

import pytest
import tiny
from processes import run

from emoelicitor_cli import main
from emoelicitor_cli.terminal import printable


def test_reply(checkpoint, capsys):
    assert main(["reply", "I am so tired", "--model", str(checkpoint), "--json", "--greedy"]) == 0
    (reply,) = json.loads(capsys.readouterr().out)
    assert (reply["reaction"], reply["reply"]) == ("happiness", tiny.REPLIES["happiness"])
    assert main(["reply", *tiny.CONTEXTS[1], "--model", str(checkpoint), "--all-reactions", "--seed", "0"]) == 0
    assert [line.partition("%  ")[2] for line in capsys.readouterr().out.splitlines()] == list(tiny.REPLIES.values())


def test_predict(checkpoint, capsys):
    assert main(["predict", "I am so tired", "--reply", tiny.REPLIES["anger"], "--model", str(checkpoint)]) == 0
    assert capsys.readouterr().out.startswith("anger")


def test_chat_goes_on_after_an_unknown_reaction(checkpoint, capsys, monkeypatch):
    lines = "I am so tired\n\n/reaction glee\n/reaction :joy:\n/new\nwhere is my lunch\n/quit\nunread\n"
    monkeypatch.setattr("sys.stdin", io.StringIO(lines))
    assert main(["chat", "--model", str(checkpoint), "--greedy"]) == 0
    output = capsys.readouterr()
    assert output.out.splitlines()[1:] == ["happiness: you did so well", "😂: the cat ate it"]
    assert "Unknown reaction 'glee'" in output.err


@pytest.mark.parametrize(
    ("file", "keep", "cause"),
    [
        ("model.safetensors", 0.5, "damaged or cut short"),
        ("model.safetensors", None, "model.safetensors"),
        ("tokenizer.json", None, "lacks its tokenizer"),
        ("tokenizer.json", 0.5, "tokenizer of"),
        ("tokenizer_config.json", None, "lacks its tokenizer"),
        ("config.json", 0.5, "not a valid JSON"),
    ],
)
def test_a_damaged_checkpoint_is_one_message(checkpoint, tmp_path, capsys, file, keep, cause):
    path = shutil.copytree(checkpoint, tmp_path / "copy") / file
    path.write_bytes(path.read_bytes()[: int(path.stat().st_size * keep)]) if keep else path.unlink()
    assert main(["reply", "hello", "--model", str(path.parent)]) == 1
    (message,) = capsys.readouterr().err.splitlines()
    assert cause in message


def test_wrong_models_devices_and_corpora(checkpoint, backbone_folder, tmp_path, capsys):
    other = tiny.save_corpus(tmp_path, [row | {"reaction": "pride"} for row in tiny.ROWS])
    for words, cause in [
        (f"reply hello --model {tmp_path / 'absent'}", "no checkpoint folder"),
        (f"reply hello --model {backbone_folder('gpt2')}", "not an EmoElicitor checkpoint"),
        (f"reply hello --model {checkpoint} --device abacus", "'abacus' cannot be used"),
        (f"evaluate --model {checkpoint} --data {other} --split validation --allow-overlap", "does not know: pride"),
        (f"evaluate --model {checkpoint} --data {other}", "no test split"),
    ]:
        assert main(words.split()) == 1
        assert cause in capsys.readouterr().err


def test_text_cannot_drive_the_terminal():
    assert printable("a\x1b[2J\r\x9b é\n") == "a\\x1b[2J\\r\\x9b é\n"


@pytest.mark.parametrize("words", [["--help"], ["reply", "--wrong"], ["evaluate", "--data", "d"]])
def test_help_and_argument_errors_import_no_heavy_library(words):
    imports = run("emoelicitor", *words, env={"PYTHONPROFILEIMPORTTIME": "1"}, check=False).stderr
    assert "argparse" in imports
    assert not [name for name in ("torch", "transformers", "datasets", "numpy") if f" {name}\n" in imports]


def test_huge_input_under_a_memory_cap(checkpoint):
    program = f"""
import resource, modeling_emoelicitor as e, transformers
elicit = transformers.pipeline("emotion-elicitation", model="{checkpoint}")
elicit("warm up", reaction="anger")
used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (used + 2**29, used + 2**29))
print(elicit(e.as_conversation(["who did you play"] * 10_000), reaction="anger")[0]["notice"])
for message, reply in (("x" * 10_000_000, "so"), ("so tired " * 100_000, "so"), ("who", "the cat " * 100_000)):
    try:
        elicit.predict(message, reply=reply)
    except ValueError:
        print("refused")
"""
    assert run("python", "-c", program).stdout.split() == ["older_turns_dropped", *["refused"] * 3]


def test_rank(checkpoint, capsys):
    replies = [word for reply in tiny.REPLIES.values() for word in ("--reply", reply)]
    assert main(["rank", "I am so tired", *replies, "--reaction", "anger", "--model", str(checkpoint)]) == 0
    lines = capsys.readouterr().out.splitlines()
    assert len(lines) == 3 and lines[0].endswith(tiny.REPLIES["anger"])


@pytest.mark.parametrize("words", ["reply who", "rank who --reply oh", "predict who --reply oh", "chat"])
def test_the_system_message_reaches_the_model(checkpoint, capsys, monkeypatch, words):
    monkeypatch.setattr("sys.stdin", io.StringIO("who\n"))
    main([*words.split(), "--model", str(checkpoint), "--system", "the cat " * 3000])
    assert "with any system message" in capsys.readouterr().err


def test_notices_go_to_standard_error(checkpoint, capsys):
    assert main(["reply", "I am so tired", "--model", str(checkpoint), "--greedy", "--max-new-tokens", "2"]) == 0
    output = capsys.readouterr()
    assert "ran out of room" in output.err and len(output.out.splitlines()) == 1
