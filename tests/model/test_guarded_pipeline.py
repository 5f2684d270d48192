"""Candidates from anywhere, and a checkpoint's safety classifiers in the pipeline."""

import pytest
import tiny
import tiny_safety
import torch
from transformers import AutoModel, AutoTokenizer, TextIteratorStreamer, pipeline

from modeling_emoelicitor import EmoElicitorPipeline, as_conversation
from modeling_emoelicitor.safety import DISTRESS_REPLY, SafetyWeights

REPLIES = list(tiny.REPLIES.values())


class KeywordGuard:
    def in_distress(self, conversations):
        return [any("tired" in message["content"] for message in chat) for chat in conversations]

    def is_unsafe(self, replies):
        return ["fault" in reply for reply in replies]


@pytest.fixture
def elicit(checkpoint):
    return pipeline("emotion-elicitation", model=checkpoint, dtype=torch.float32)


def test_rank_orders_anyones_replies_by_their_forecast(elicit):
    for reaction, reply in tiny.REPLIES.items():
        results = elicit.rank("where is my lunch", REPLIES, reaction)
        chances = [result["probability"] for result in results]
        assert results[0]["reply"] == reply and len(results) == 3 and chances == sorted(chances, reverse=True)
        assert chances[0] == pytest.approx(elicit.predict("where is my lunch", reply)[0]["score"], abs=1e-5)


def test_a_writer_gets_the_whole_conversation_with_the_instruction(elicit):
    chat, asked = as_conversation(["who"] * 999, "the cat"), []
    (result,) = elicit(chat, reaction="anger", num_candidates=5, writer=lambda *given: asked.append(given) or REPLIES)
    ((messages, count),) = asked
    assert (result["reply"], count, messages[:-1]) == (tiny.REPLIES["anger"], 5, chat[:-1])
    assert messages[-1]["content"] == "who" + elicit.tokenizer.prompting.instruction_for("anger")


def test_distress_gets_the_fixed_reply_whatever_was_asked(elicit):
    elicit.guard = KeywordGuard()
    fixed = {"reply": DISTRESS_REPLY, "reaction": "😂", "probability": None, "notice": "distress"}
    long_ago = as_conversation(["so tired", *["we lost the game"] * 998])
    first, second, third = elicit(["I am so tired", "where is my lunch", long_ago], reaction="😂")
    assert first == third == [fixed] and second[0]["reply"] == tiny.REPLIES["😂"]
    assert elicit.rank("so tired", REPLIES, "😂") == elicit("so tired", reaction="😂", writer=pytest.fail) == [fixed]


def test_an_unsafe_reply_is_never_returned_or_streamed(elicit):
    elicit.guard = KeywordGuard()
    nothing = [{"reply": "", "reaction": "anger", "probability": None, "notice": "unsafe_withheld"}]
    assert elicit("where is my lunch", reaction="anger", do_sample=False) == nothing
    (written,) = elicit("where is my lunch", reaction="anger", writer=lambda *_: REPLIES)
    assert "fault" not in written["reply"] and "notice" not in written
    ranked = elicit.rank("where is my lunch", REPLIES, "anger")
    assert [result["notice"] for result in ranked] == ["unsafe_withheld"] * 2
    for reaction, shown in (("anger", ""), ("😂", tiny.REPLIES["😂"])):
        streamer = TextIteratorStreamer(elicit.tokenizer, skip_prompt=True, skip_special_tokens=True)
        elicit("where is my lunch", reaction=reaction, streamer=streamer)
        assert "".join(streamer) == shown


def test_the_classifiers_are_saved_with_the_checkpoint(checkpoint, tmp_path):
    model, tokenizer = AutoModel.from_pretrained(checkpoint), AutoTokenizer.from_pretrained(checkpoint)
    model.config.safety = tiny_safety.save_encoder(tmp_path / "encoder")
    model.safety = SafetyWeights(model.config.safety)
    model.safety.heads.fill_(1.001e-6)
    model.safety.offsets.fill_(9)
    model.save_pretrained(tmp_path / "saved")
    loaded = AutoModel.from_pretrained(tmp_path / "saved", dtype=torch.bfloat16)
    assert torch.equal(loaded.safety.heads, model.safety.heads)
    assert EmoElicitorPipeline(loaded, tokenizer)("who", reaction="anger")[0]["notice"] == "distress"
