import pytest

from data_builder import read_conversations, read_transcript

CHAT = [
    {"role": "system", "content": "Repairs take a week."},
    {"role": "user", "content": "is it done? see https://x.org"},
    {"role": "assistant", "content": "Not yet 😂"},
    {"role": "assistant", "content": "Friday."},
    {"role": "user", "content": "fine", "label": "neutral"},
]


def test_the_system_message_is_a_column(write, build):
    built = build(write("a.jsonl", [CHAT, [*CHAT[1:3], CHAT[4]]]))
    assert built.values("response", "system") == [("Not yet", None), ("Not yet Friday.", "Repairs take a week.")]


def test_conversations_are_read_as_written(write):
    skipped = []
    path = write("a.jsonl", [CHAT, 42, CHAT])
    first, last = read_conversations(path, on_skip=skipped.append)
    assert (last.source, last.line, last.system) == ("a.jsonl", 3, "Repairs take a week.")
    assert [message[:2] for message in first.messages] == [(turn["role"], turn["content"]) for turn in CHAT[1:]]
    assert next(first.replies()) == (CHAT[:2], "Not yet 😂\nFriday.", "assistant", 2)
    assert [problem.split(":")[0] for problem in skipped] == ["a.jsonl, line 2"]


@pytest.mark.parametrize(
    ("text", "said"),
    [
        (
            "Sam: hey\nMe: and?\nsam: bad\nSam:no job",
            [("Sam", "hey"), ("Me", "and?"), ("Sam", "bad"), ("Sam", "no job")],
        ),
        (
            "Sam: one\n\nOne more thing: two\nPS: 3\r\nMe: ok",
            [("Sam", "one\n\nOne more thing: two\nPS: 3"), ("Me", "ok")],
        ),
        ("Sam: see\nhttps://x.org\nat 10:30\nhaha :D", [("Sam", "see\nhttps://x.org\nat 10:30\nhaha :D")]),
        (
            "[18:01, 07/03/2024] Ana de Luz: oi\n3/7/24, 6:02 PM - my love: hi",
            [("Ana de Luz", "oi"), ("my love", "hi")],
        ),
        ("**Sam:** hey\nMe (10:31): yo\n小明：你好", [("Sam", "hey"), ("Me", "yo"), ("小明", "你好")]),
        ("no one\n\nat all", [("", "no one\n\nat all")]),
        (" \n", []),
    ],
)
def test_a_pasted_transcript_keeps_its_speakers(text, said):
    assert [message[:2] for message in read_transcript(text)] == said
