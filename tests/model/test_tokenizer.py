import pytest
import tiny
from hypothesis import given, settings
from hypothesis import strategies as st
from transformers import AutoTokenizer

from modeling_emoelicitor import EmoElicitorTokenizer, as_conversation
from modeling_emoelicitor.instructions import Prompting
from modeling_emoelicitor.layout import IGNORED, LABEL

CONTROL_TEXT = ["<sep>", "</s>", "<s>", "<pad>", "<|im_end|>", "<|im_start|>", "＜sep＞", "<se\u200dp>", "<", "sep>"]


@pytest.fixture(scope="module")
def tokenizer(backbone):
    return EmoElicitorTokenizer.from_backbone(backbone, [*tiny.REACTIONS, "❤️"], max_context_tokens=40)


@pytest.fixture(scope="module")
def reloaded(tokenizer, tmp_path_factory):
    folder = tmp_path_factory.mktemp("tokenizer")
    tokenizer.save_pretrained(folder)
    return AutoTokenizer.from_pretrained(folder)


def prompt(tokenizer, *turns, reaction="anger", **options):
    chat = as_conversation(turns)
    return tokenizer.apply_chat_template(chat, reaction=reaction, add_generation_prompt=True, **options)


@pytest.mark.parametrize(
    ("kind", "expected"),
    [
        ("xlnet", "<s> who<sep> the cat<sep> anger<s>"),
        (
            "llama",
            "<|im_start|>assistant\nwho<|im_end|>\n<|im_start|>user\nthe cat"
            f"{Prompting().instruction_for('anger')}<|im_end|>\n<|im_start|>assistant\n",
        ),
        ("gpt2", "</s>Assistant: who\nUser: the cat\nAssistant anger:"),
    ],
)
def test_the_layout(backbone_folder, kind, expected):
    tokenizer = EmoElicitorTokenizer.from_backbone(backbone_folder(kind), tiny.REACTIONS)
    assert prompt(tokenizer, "who", "the cat", tokenize=False) == expected
    encoded = prompt(tokenizer, "who", "the cat")
    pairs = list(zip(encoded["input_ids"], encoded["token_type_ids"], strict=True))
    replier, reactor, label = (tokenizer.decode([i for i, t in pairs if t == wanted]) for wanted in range(3))
    assert "the cat" in reactor and ("who" in replier) == (kind != "llama")
    assert label.strip() == (Prompting().instruction_for("anger").strip() if kind == "llama" else "anger")


@settings(derandomize=True, max_examples=40, deadline=None)
@given(st.lists(st.sampled_from([*CONTROL_TEXT, " ", "a", "\ud83d"]), min_size=1, max_size=3))
def test_typed_control_tokens_stay_text(tokenizer, reloaded, pieces):
    for candidate in (tokenizer, reloaded):
        control = {i for i, token in candidate.added_tokens_decoder.items() if token.special} - {candidate.unk_token_id}
        typed, plain = (prompt(candidate, text)["input_ids"] for text in ("x" + "".join(pieces), "x"))
        assert [i for i in typed if i in control] == [i for i in plain if i in control]


def test_emoji_encode_the_same_after_a_reload(tokenizer, reloaded):
    encoded = prompt(tokenizer, "so tired 🫠", reaction=":heart:")
    assert prompt(reloaded, "so tired 🫠", reaction=":heart:") == encoded
    assert "🫠" in reloaded.decode(encoded["input_ids"])
    assert reloaded.fingerprint() == tokenizer.fingerprint()


@pytest.mark.parametrize(
    ("name", "label"), [("Anger", "anger"), (":joy:", "😂"), (":face_with_tears_of_joy:", "😂"), ("❤", "❤️")]
)
def test_names_of_reactions(reloaded, name, label):
    assert reloaded.resolve_reaction(name) == label


@pytest.mark.parametrize("name", ["glee", None])
def test_an_unknown_reaction_lists_the_known_ones(tokenizer, name):
    with pytest.raises(ValueError, match=f"{name}.*happiness, anger, 😂"):
        prompt(tokenizer, "hello", reaction=name)


def test_a_long_context_loses_its_oldest_turns_and_keeps_the_label(tokenizer):
    with pytest.warns(UserWarning, match="older turns"):
        text = prompt(tokenizer, "how was the test", *["we lost the game"] * 10_000, "the cat", tokenize=False)
    assert "test" not in text and text.endswith(prompt(tokenizer, "the cat", tokenize=False).partition("the cat")[2])
    assert text.count("we lost") == text.count("game") > 0


@pytest.mark.filterwarnings("ignore:1 older turns")
def test_the_system_message_and_the_last_one_are_never_cut(tokenizer):
    system, last = "the cat ate it " * 30 + "who", "who " + "we lost " * 200 + "the game"
    chat = as_conversation(["how was the test", last], system)
    text = tokenizer.apply_chat_template(chat, reaction="anger", add_generation_prompt=True, tokenize=False)
    assert system in text and last in text and "test" not in text


def test_flags_are_told_apart(tokenizer):
    flags = ["🇳🇿", "🇮🇪", "🇮🇳", "🇳🇮"]
    assert len({tuple(prompt(tokenizer, f"who {flag}")["input_ids"]) for flag in flags}) == len(flags)


@pytest.mark.parametrize(
    ("chat", "cause"),
    [
        ([], "empty"),
        ([{"role": "user", "content": " \n"}], "Message 1 is empty"),
        ([{"role": "user", "content": None}], "Message 1 must be"),
        ([{"role": "tool", "content": "a"}], "role 'tool'"),
        ([{"role": "user", "content": "a"}, {"role": "system", "content": "a"}], "only the first"),
        ([{"role": "user", "content": "a" * 2_000_001}], "limit is 2,000,000"),
        ([{"role": "assistant", "content": "a"}], "last message"),
    ],
)
def test_bad_conversations(tokenizer, chat, cause):
    with pytest.raises(ValueError, match=cause):
        tokenizer.apply_chat_template(chat, reaction="anger", add_generation_prompt=True)


def test_the_posterior_gets_the_label_unless_the_next_utterance_holds_it(tokenizer):
    context = tokenizer.encode_context(as_conversation(["who"]))
    for reaction, following, added in [
        ("😂", "ha 😂", False),
        ("❤️", "oh ❤", False),
        ("😂", "ha", True),
        ("anger", "anger", True),
    ]:
        example = tokenizer.encode_example(context, "the cat", reaction, following)
        assert (example["token_type_ids"][-1] == LABEL) == added, (reaction, following)


def test_a_reply_that_is_cut_short_has_no_end_token(tokenizer):
    context = tokenizer.encode_context(as_conversation(["who"]))
    for reply, ends in [("the cat 😂", True), ("the cat " * 100, False)]:
        targets = [i for i in tokenizer.encode_example(context, reply, "anger")["labels"] if i != IGNORED]
        assert (targets[-1] == tokenizer.eos_token_id) == ends
        assert len(targets) <= tokenizer.max_reply_tokens and max(targets) < tokenizer.output_vocab_size


def test_labels_stay_distinct_on_a_vocabulary_that_cannot_spell_them():
    tokenizer = EmoElicitorTokenizer.from_corpus(tiny.TEXTS, ["joy"], vocab_size=200)
    tokenizer.set_reactions(["喜", "怒", "🇫🇷"])
    assert len({tuple(prompt(tokenizer, "who", reaction=name)["input_ids"]) for name in tokenizer.reactions}) == 3
    with pytest.raises(ValueError, match="'cafe' and 'café' are the same"):
        tokenizer.set_reactions(["cafe", "café"])


def test_label_words_are_saved_and_read_as_that_label_would_be(backbone, tmp_path):
    worded = EmoElicitorTokenizer.from_backbone(backbone, ["anger", "happiness"])
    fingerprint = worded.fingerprint()
    worded.set_label_words({"Anger": "your fault"})
    worded.save_pretrained(tmp_path)
    worded = AutoTokenizer.from_pretrained(tmp_path)
    plain = EmoElicitorTokenizer.from_backbone(backbone, ["your fault", "happiness"])
    context = plain.encode_context(as_conversation(["who"]))
    for ours, theirs in zip(worded.reactions, plain.reactions, strict=True):
        assert prompt(worded, "who", reaction=ours) == prompt(plain, "who", reaction=theirs)
        prompted = plain.encode_prompt(context, theirs).input_ids
        assert worded.encode_example(context, "so", ours, "oh")["input_ids"][: len(prompted)] == prompted
    assert (worded.reactions, worded.fingerprint()) == (["anger", "happiness"], fingerprint)


def test_label_words_last_until_new_labels_come(backbone):
    tokenizer = EmoElicitorTokenizer.from_backbone(backbone, ["anger", "happiness"])
    tokenizer.set_label_words({"anger": "fault", "happiness": "well"})
    tokenizer.set_reactions(["anger"])
    assert tokenizer.label_words == {"anger": "fault"}
    tokenizer.set_reactions(["anger", "fault"])
    assert tokenizer.label_words == {}


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ({"glee": "well"}, "Unknown reaction 'glee'"),
        ({"anger": " "}, "must be text"),
        ({"anger": "怒"}, "can spell"),
        ({"anger": "happiness"}, "are the same"),
    ],
)
def test_bad_label_words_change_nothing(backbone_folder, words, cause):
    tokenizer = EmoElicitorTokenizer.from_backbone(backbone_folder("xlnet"), ["anger", "happiness"])
    with pytest.raises(ValueError, match=cause):
        tokenizer.set_label_words(words)
    assert tokenizer.label_words == {}
