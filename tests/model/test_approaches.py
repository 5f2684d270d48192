from itertools import count

import pytest
import tiny
import torch

from modeling_emoelicitor import EmoElicitorPipeline
from modeling_emoelicitor.approaches import ContinueWith
from modeling_emoelicitor.stopping import StopAtSentenceEnd

LENGTH = {"max_new_tokens": 12, "forced_eos_token_id": 2}
WAYS = {"anger": [("Blame me.", "that is your"), ("Ignore me.", "the cat")]}


@pytest.fixture
def elicit(backbone_folder):
    torch.manual_seed(0)
    return EmoElicitorPipeline(*tiny.random_model(backbone_folder("llama"), latents="none", **tiny.STEERABLE))


def replies(elicit, **options):
    return [result["reply"] for result in elicit("hello", reaction="anger", guidance_scale=1, **LENGTH | options)]


def test_each_candidate_is_the_stock_models_continuation_of_its_own_approach(elicit):
    elicit.model.output_bias.data.zero_()
    elicit.model.type_embedding.weight.data.zero_()
    tokenizer, expected = elicit.tokenizer, set()
    for aim, words in WAYS["anger"]:
        tokenizer.set_label_words({"anger": aim})
        prompt = tiny.prompts(tokenizer, [["hello"]])["input_ids"]
        begun = torch.cat([prompt, torch.tensor([tokenizer.encode(words)])], 1)
        output = elicit.model.backbone.generate(
            begun, max_length=prompt.shape[1] + 11, suppress_tokens=[0, 1], eos_token_id=2, do_sample=False
        )
        expected.add(tokenizer.decode(output[0, prompt.shape[1] :], skip_special_tokens=True).strip())
    tokenizer.set_label_words({})
    assert set(replies(elicit, approaches=WAYS, num_candidates=4, num_replies=4, top_k=1)) == expected


def test_the_checkpoints_approaches_serve_several_candidates_and_yield_to_the_caller(elicit):
    elicit.model.config.steering = {"approaches": {"anger": WAYS["anger"][:1]}}
    assert replies(elicit)[0].startswith("that is your")
    assert not replies(elicit, approaches={})[0].startswith("that is your")
    assert not replies(elicit, num_candidates=1)[0].startswith("that is your")
    (barred,) = replies(elicit, bad_words_ids=[elicit.tokenizer.encode(" your")])
    assert barred.startswith("that is") and " your" not in barred


@pytest.mark.parametrize(
    "approaches", [[], {"anger": []}, {"anger": ["ab"]}, {"anger": [("", "a")]}, {"?": [("a", "")]}]
)
def test_malformed_approaches_are_refused(elicit, approaches):
    with pytest.raises(ValueError, match="approaches"):
        replies(elicit, approaches=approaches)


def test_a_system_message_has_approaches_of_its_own_which_yield_to_the_callers(elicit):
    ways = {"anger": WAYS["anger"][:1]}
    elicit.model.config.steering = {"approaches": ways, "system_approaches": {"anger": WAYS["anger"][1:]}}
    chat = [{"role": "system", "content": "we lost the game"}, {"role": "user", "content": "hello"}]
    assert elicit(chat, reaction="anger", **LENGTH)[0]["reply"].startswith("the cat")
    assert elicit(chat, reaction="anger", approaches=ways, **LENGTH)[0]["reply"].startswith("that is your")


@pytest.mark.parametrize(
    ("text", "kept"),
    [
        ("Oh. That is hard. I", "Oh. That is hard."),
        ("Is it really so?\n", "Is it really so?"),
        ("Please ask Dr. Lee or Mrs. Roy in the U.S. Army", None),
        ("It will cost 3.50 at shop.Example, e.g. Today", None),
        ("Do two things: 1. Rest", None),
        ("That is hard.", None),
    ],
)
def test_where_a_sentence_ends(text, kept):
    assert StopAtSentenceEnd(None, 10, 0, [""]).cut(text, 0) == (kept or text)


def test_a_reply_does_not_stop_before_its_next_words():
    stop, text = StopAtSentenceEnd(None, 5, 0, ["Let me"]), "So sorry. Let me check. It"
    assert [stop.cut(text[:13], 0), stop.cut(text, 0)] == ["So sorry. Let", "So sorry. Let me check."]


@pytest.mark.parametrize(
    ("script", "expected"),
    [
        ("that is your cat. the cat", "that is your cat. I see"),
        ("that is. your cat! the cat", "that is. your cat! I see"),  # the set beginning does not count
        ("that is 12.50 now. the cat", "that is 12.50 now. I see"),
        ("that is Dr. Lee. the cat", "that is Dr. Lee. I see"),
        ("that is it.", "that is it. I see"),
        ("that is so I think", "that is so I think"),
    ],
)
def test_next_words_follow_the_first_sentence_that_the_model_ends(elicit, script, expected):
    """The stand-in for a model wants the script's tokens, and then to end."""
    tokenizer, written = elicit.tokenizer, []
    wanted = tokenizer.encode_reply(script)
    rule = ContinueWith(tokenizer, ["I see"], [len(tokenizer.encode_reply("that is.")) - 1])
    while tokenizer.eos_token_id not in written:
        scores = torch.zeros(1, len(tokenizer))
        scores[0, wanted[len(written)] if written == wanted[: len(written)] else wanted[-1]] = 1
        written.append(int(rule(torch.tensor([written], dtype=torch.long), scores).argmax()))
    assert tokenizer.decode(written, skip_special_tokens=True).strip() == expected


def test_the_pipeline_writes_an_approachs_next_words(elicit):
    script, steps = elicit.tokenizer.encode_reply("the cat sat."), count()

    def scripted(_, scores):
        return scores.index_fill(1, torch.tensor(script[min(next(steps), len(script) - 1)]), 1e4)

    ways = {"anger": [("Blame me.", "the cat", "I see")]}
    (reply,) = replies(elicit, approaches=ways, num_candidates=1, logits_processor=[scripted])
    assert reply == "the cat sat. I see"


def test_a_reply_that_stops_at_a_sentence_end_is_finished_unless_the_caller_chose_a_length(elicit):
    ways = {"anger": [("Blame me.", "oh. I see what you mean. I am so tired")]}
    elicit.model.config.steering = {"approaches": ways, "stop_after_characters": 10, "num_candidates": 2}
    (result,) = elicit("hello", reaction="anger")
    assert result["reply"] == "oh. I see what you mean." and "notice" not in result
    assert "tired" in replies(elicit, max_new_tokens=30)[0]


def test_fine_tuning_drops_the_settings_that_would_override_a_learned_style(elicit):
    elicit.model.config.steering = {"approaches": WAYS, "stop_after_characters": 10, "num_candidates": 2}
    elicit.model.set_reactions(elicit.tokenizer, tiny.REACTIONS)
    assert elicit.model.config.steering == {"num_candidates": 2}
