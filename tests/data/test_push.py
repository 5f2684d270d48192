import pytest

from emoelicitor_cli import main

REPO = ("datasets", "user/chats")


@pytest.fixture
def push(hub, write, chats, tmp_path, monkeypatch, capsys):
    """Gives the errors that the command printed."""
    hub.serve_this_process(monkeypatch, tmp_path / "home")

    def push(*flags, topic="cats"):
        path = write("a.jsonl", chats(5, topic))
        status = main(["build", str(path), "--output", str(tmp_path / "corpus"), "--push-to-hub", REPO[1], *flags])
        errors = [line for line in capsys.readouterr().err.splitlines() if "error" in line]
        assert bool(errors) == bool(status)
        return errors

    return push


def test_a_push_is_private_and_holds_the_latest_corpus_alone(hub, push, write, tmp_path):
    assert not push()
    notes = write("corpus/notes.txt", "mine")
    assert not push(topic="dogs")
    notes.unlink()
    folder = tmp_path / "corpus"
    local = {path.relative_to(folder).as_posix(): path.read_bytes() for path in folder.rglob("*.*")}
    assert local.pop("README.md").partition(b"\n---\n")[2] in hub.files[REPO].pop("README.md")
    assert hub.files[REPO] == local
    assert hub.private[REPO] is True


def test_a_public_repository_gets_data_only_when_asked(hub, push):
    assert not push("--public")
    assert hub.private[REPO] is False
    before = dict(hub.files[REPO])
    assert "is a public repository, so nothing was pushed" in push(topic="dogs")[0]
    assert hub.files[REPO] == before


def test_a_hub_that_is_down_costs_one_line_and_not_the_corpus(hub, push, tmp_path):
    hub.shutdown()
    hub.server_close()
    (line,) = push()
    assert "user/chats" in line
    assert (tmp_path / "corpus" / "README.md").exists()
