import os
import subprocess
import sys

import pytest

REPO = ("datasets", "user/chats")


@pytest.fixture
def push(hub, write, chats, tmp_path):
    def push(*flags, topic="cats"):
        path = write("a.jsonl", chats(5, topic))
        command = [sys.executable, "-c", "import sys, emoelicitor_cli; sys.exit(emoelicitor_cli.main())", "build", path]
        command += ["--output", tmp_path / "corpus", "--push-to-hub", REPO[1], *flags]
        environment = os.environ | hub.environment(tmp_path / "home") | {"HF_HUB_OFFLINE": "0"}
        return subprocess.run(command, env=environment, capture_output=True, encoding="utf-8")

    return push


def test_a_push_is_private_and_holds_the_latest_corpus_alone(hub, push, write, tmp_path):
    assert push().returncode == 0
    notes = write("corpus/notes.txt", "mine")
    assert push(topic="dogs").returncode == 0
    notes.unlink()
    folder = tmp_path / "corpus"
    assert hub.files[REPO] == {path.relative_to(folder).as_posix(): path.read_bytes() for path in folder.rglob("*.*")}
    assert hub.private[REPO] is True


def test_a_public_repository_gets_data_only_when_asked(hub, push):
    assert push("--public").returncode == 0
    assert hub.private[REPO] is False
    before = dict(hub.files[REPO])
    assert "is a public repository, so nothing was pushed" in push(topic="dogs").stderr
    assert hub.files[REPO] == before


def test_a_hub_that_is_down_costs_one_line_and_not_the_corpus(hub, push, tmp_path):
    hub.shutdown()
    hub.server_close()
    (line,) = push().stderr.splitlines()
    assert "user/chats" in line
    assert (tmp_path / "corpus" / "README.md").exists()
