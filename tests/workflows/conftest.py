import pytest


class KeywordGuard:
    def in_distress(self, conversations):
        return [any("hopeless" in message["content"] for message in chat) for chat in conversations]

    def is_unsafe(self, replies):
        return ["idiot" in reply for reply in replies]


@pytest.fixture(scope="session")
def guard():
    return KeywordGuard()


@pytest.fixture
def elicit(checkpoint, guard):
    from modeling_emoelicitor.loading import open_pipeline

    elicit = open_pipeline(checkpoint, dtype="float32")
    elicit.guard = guard
    return elicit
