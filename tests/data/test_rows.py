import pytest

from data_builder.emojis import MOJITALK, find_emoji

SIX = "one two three four five six"
ANY_LENGTH = {"turn_words": (1, 99), "context_words": (1, 999)}


def thread(*turns):
    return [dict(zip(("speaker", "text", "label"), turn, strict=False)) for turn in turns]


def tweet(user, text, *children):
    return {"data": {"user": user, "text": text}, "children": list(children)}


def test_the_most_frequent_emoji_is_the_label_and_ties_go_to_the_rarest(write, build):
    # In the corpus 😂 stands 10 times and 😭 8 times. Repeats count before they are shortened.
    threads = [["a 😂😂😂", "b 😂😭", "tie 😂😭"], ["c", "d", "most 😭😭😭😭😂😂😂😂😂 🦄🦄🦄🦄🦄🦄"], ["😭😭"]]
    built = build(write("a.jsonl", threads), **ANY_LENGTH)
    assert built.values("response", "reaction", "response_emotion") == [("b", "😭", "😭"), ("d", "😂", None)]
    assert built.examples[0] == (["a 😂😂😂"], "b", "tie 😂😭", "😭")


def test_the_six_rarest_of_the_64_are_not_labels(write, build):
    names = find_emoji(MOJITALK)
    threads = [[f"a {index}", "b", f"c {name * (1 if index < 6 else 2)}"] for index, name in enumerate(names)]
    built = build(write("a.jsonl", threads), **ANY_LENGTH)
    assert set(built.labels) == set(names[6:])
    assert sum(built.report.dropped.values()) == 6


def test_own_labels_keep_their_order_however_they_are_typed(write, build):
    path = write("a.jsonl", [["a", "b", "c ☹"], ["d", "e", "f 😂"]])
    built = build(path, labels=["🙂,☹", ":face_with_open_mouth:"], **ANY_LENGTH)
    assert built.labels == ["🙂", "☹\ufe0f", "😮"]
    assert built.examples == [(["a"], "b", "c ☹", "☹\ufe0f")]
    with pytest.raises(ValueError, match="'happy' is not an emoji"):
        build(path, labels=["happy"])


@pytest.mark.parametrize(
    ("lengths", "reason"),
    [
        ((100, 34, 34), None),
        ((5, 6, 6), "the context has fewer than 6 words"),
        ((101, 6, 6), "the context has more than 100 words"),
        ((6, 5, 6), "the reply has fewer than 6 words"),
        ((6, 35, 6), "the reply has more than 34 words"),
        ((6, 6, 5), "the next turn has fewer than 6 words"),
        ((6, 6, 35), "the next turn has more than 34 words"),
    ],
)
def test_the_papers_word_limits_hold_after_cleaning(write, build, lengths, reason):
    context, reply, following = (" ".join(["word"] * length) for length in lengths)
    threads = [[SIX, SIX, f"{SIX}😂"], [f"{context} #tag", f"@sam {reply} 😂", f"@jo {following}😂"]]
    assert build(write("a.jsonl", threads)).report.dropped == ({reason: 1} if reason else {})


def test_one_speakers_messages_are_one_turn(write, build):
    turns = [("A", "hi"), ("A", "you"), ("B", "yes"), ("B", "me", "calm"), ("A", "oh", "joy"), ("A", "no", "fear")]
    built = build(write("a.jsonl", [thread(*turns)]))
    assert built.examples == [(["hi you"], "yes me", "oh no", "joy")]
    assert built.rows[0]["response_emotion"] == "calm"


def test_a_third_party_neither_reacts_nor_stands_in_the_context(write, build):
    turns = [(speaker, f"{speaker}{index}", "joy") for index, speaker in enumerate("CABAB")]
    built = build(write("a.jsonl", [thread(*turns)]))
    assert built.examples == [(["A1"], "B2", "A3", "joy"), (["A1", "B2"], "A3", "B4", "joy")]
    assert built.report.dropped == {"the next turn is a third party's": 1}


def test_each_branch_of_a_tree_gives_its_own_row_and_no_user_is_written(write, build):
    first = tweet("bob77", "@ann42 one", tweet("ann42", "ha", tweet("ann42", "ha 😂")), tweet("cy", "me too 😂"))
    second = tweet("cy", "two", tweet("ann42", "@cy no 😭"))
    built = build(write("ann42.jsonl", [tweet("ann42", "root", first, second)]), **ANY_LENGTH)
    assert built.examples == [(["root"], "one", "ha ha 😂", "😂"), (["root"], "two", "no 😭", "😭")]
    assert len(set(built.values("conversation_id"))) == 1
    assert "ann42" not in str(built.rows) + built.card


def test_rows_do_not_grow_with_a_thread_2000_deep(write, build):
    built = build(write("a.jsonl", [thread(*[("AB"[i % 2], f"turn {i}", "joy") for i in range(2_000)])]))
    assert len(built.rows) == 1_998
    assert built.rows[-1]["context"] == [f"turn {i}" for i in range(1_988, 1_998)]


@pytest.mark.parametrize("depth", [400, 401, 2_000])
def test_a_tree_deeper_than_the_limit_is_refused_by_name(write, build, depth):
    nodes = "".join(f'{{"data": {{"user": {i % 2}, "text": "{i} 😂"}}, "children": [' for i in range(depth + 1))
    path = write("a.jsonl", nodes + "]}" * (depth + 1))
    if depth == 400:
        assert len(build(path, **ANY_LENGTH).rows) == 399
    else:
        with pytest.raises(ValueError, match="line 1: nested deeper than the limit of 400 replies"):
            build(path)


def test_ignored_turns_are_gone_before_speakers_are_joined(write, build):
    turns = [("A", "hi"), ("B", "<media>"), ("A", "there"), ("B", "no <media>"), ("A", "oh", "joy")]
    built = build(write("a.jsonl", [thread(*turns)]), ignore_turns="<media>")
    assert built.examples == [(["hi there"], "no <media>", "oh", "joy")]


def test_turn_limits_are_options(write, build):
    built = build(write("a.jsonl", [["a", "b", "c 😂", "d 😂"]]), min_turns=4, context_turns=1, **ANY_LENGTH)
    assert built.examples == [(["b"], "c", "d 😂", "😂")]


def test_one_label_late_in_a_file_makes_it_column_labelled(write, build):
    threads = [[SIX, SIX, f"{SIX} {i} 😂"] for i in range(2_500)] + [thread(("A", "a"), ("B", "b"), ("A", "c", "joy"))]
    path = write("a.jsonl", threads)
    assert build(path).labels == ["joy"]
    assert build(path, labels_from="emoji").labels == ["😂"]


def test_spellings_of_a_label_are_one_label(write, build):
    spellings = ["Joy", "Joy", " joy", "JOY.", "N/A"]
    threads = [thread(("A", f"a{i}"), ("B", "b"), ("A", "c", label)) for i, label in enumerate(spellings)]
    assert build(write("a.jsonl", threads)).report.labels == {"Joy": 4}
