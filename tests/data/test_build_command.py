import argparse
import dataclasses
import os
import subprocess
import sys

import pytest

from data_builder import Options
from emoelicitor_cli import build, main


def test_every_option_has_a_flag():
    commands = argparse.ArgumentParser().add_subparsers()
    build.add_commands(commands)
    usage = commands.choices["build"].format_usage()
    assert [f.name for f in dataclasses.fields(Options) if "--" + f.name.replace("_", "-") not in usage] == []


def test_build_needs_neither_torch_nor_a_terminal_that_shows_emoji(write, tmp_path):
    path = write("a.txt", "a\nb\nc 😂\n")
    script = "import sys, emoelicitor_cli as c; code = c.main(); assert 'torch' not in sys.modules; sys.exit(code)"
    arguments = ["build", path, "--output", tmp_path / "out", "--turn-words", "1", "9", "--context-words", "1", "9"]
    environment = os.environ | {"PYTHONIOENCODING": "ascii"}
    printed = subprocess.check_output([sys.executable, "-c", script, *arguments], env=environment, text=True)
    assert "Rows kept: 1\n" in printed


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["missing.csv"], "missing.csv does not exist"),
        (["--turn-words", "9", "3"], "--turn-words takes MIN and MAX"),
        (["--min-turns", "2"], "--min-turns must be at least 3"),
        (["--test-share", "10"], "add up to less than 1"),
        (["--encoding", "klingon"], "unknown encoding"),
        (["--ignore-turns", "("], "not a regular expression"),
        (["--num-proc", "0"], "--num-proc must be at least 1"),
    ],
)
def test_bad_arguments_give_one_line_and_no_output(write, chats, tmp_path, capsys, arguments, message):
    assert main(["build", str(write("a.jsonl", chats(3))), *arguments, "--output", str(tmp_path / "out")]) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line
    assert not (tmp_path / "out").exists()
