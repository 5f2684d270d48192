import json
import random

import pytest
import tiny

from emoelicitor_cli import main
from modeling_emoelicitor import EmoElicitorPipeline, as_conversation
from modeling_emoelicitor.draft_courtesy import adds_only_courtesy, courteous_wordings, without_brush_offs, without_jabs
from modeling_emoelicitor.draft_facts import fault_in
from modeling_emoelicitor.draft_prompt import rewording_messages, rewording_prompt

WHEEL = "No. Friday, 30 euros."
SAME = [
    (WHEEL, "I'm sorry, it isn't done yet. It will be Friday, and it costs €30."),
    (WHEEL, "Not yet, I’m afraid! Fri, and thirty euros."),
    ("Yes. Tom brings 2 keys at 3pm.", "Of course! Tom is bringing two keys at 3:00 p.m."),
    ("Not our problem. Call DHL, number 88341.", "Sorry to hear it has not come. Please call DHL with number 88341."),
    ("I already told you. Room B12.", "No problem! It's room B12."),
    ("cant. working", "I'm sorry, I can't, because I'm working."),
    ("Pay $1,200 by May 3rd.", "Could you please pay 1200 dollars by May 3?"),
    ("Mail help@shop.example.", "Please mail help@shop.example, thanks."),
]
CHANGED = [
    (WHEEL, "Sorry, not yet. Friday, 35 euros."),
    (WHEEL, "Sorry, not yet. Friday, 30 dollars."),
    (WHEEL, "Sorry, not yet. Monday, 30 euros."),
    (WHEEL, "Sorry, not yet. Next Friday, 30 euros."),
    (WHEEL, "Sorry, not yet. Friday at 5, 30 euros."),
    (WHEEL, "Yes! Friday, 30 euros."),
    (WHEEL, "No worries! Friday, 30 euros."),
    (WHEEL, "Sorry, not Friday. It is 30 euros."),
    (WHEEL, "Sorry, not yet. Friday, 30 euros. Ask Maria."),
    (WHEEL, "Sorry, not yet. Friday, 30 euros, and we polish the chain, saddle and pedals."),
    ("Yes, at 3pm.", "Yes, at 3am."),
    ("Yes, at 3pm.", "Sorry, no. At 3pm."),
    ("Tom has the spare key at home.", "He has the spare key at home."),
    ("Give the spare key to Will.", "Please give the spare key, if you will."),
    ("It moved from 3 to 5.", "Sorry, it moved from 5 to 3."),
    ("Send it by Friday.", "Please send it after Friday."),
    ("It takes one week.", "It takes a little week."),
    ("Bring 2 chairs and 4 plates.", "Please bring 2 plates and 4 chairs."),
    ("The balance is -40.", "The balance is 40."),
    ("It costs 4.50.", "It costs 450."),
    ("Maybe on Sunday.", "Happy to, on Sunday."),
    ("Cash is fine, cards are not accepted.", "Cards are fine, cash is not accepted."),
    ("Friday. Bring your passport.", "Friday would be lovely."),
    ("$175. By Friday.", "I see you've already paid $175. Thank you for settling before Friday."),
    ("Use your car.", "Please use my car."),
    ("Mail help@shop.example.", "Please mail info@shop.example."),
]


@pytest.mark.parametrize(("draft", "rewording"), SAME)
def test_a_rewording_that_says_the_same_passes(draft, rewording):
    assert fault_in(rewording, draft) is None


@pytest.mark.parametrize(("draft", "rewording"), CHANGED)
def test_a_changed_lost_or_added_fact_is_found(draft, rewording):
    assert fault_in(rewording, draft)


def test_any_text_says_what_it_says_itself():
    pieces = [word for pair in SAME + CHANGED for text in pair for word in text.split()] + [*"\n—😂日本٣", "\ud800"]
    generator = random.Random(0)
    for _ in range(300):
        text = " ".join(generator.choices(pieces, k=generator.randint(1, 25)))
        assert fault_in(text, text) is None, text
        assert all(courteous_wordings(text, [text[::-1], ""])), text


def test_only_sentences_without_a_fact_are_brushed_off():
    assert without_brush_offs("Not my problem. Obviously Friday. Don't ask again!") == "Friday."
    assert without_brush_offs("Obviously not. Pay by June, stop asking.") == "Obviously not. Pay by June."
    assert without_brush_offs("Whatever.") == "Whatever."


@pytest.mark.parametrize(
    ("draft", "sample", "is_kept"),
    [
        ("Bring it back tomorrow.", "Could you please bring it back tomorrow?", True),
        ("Not negotiable.", "Unfortunately, it's not negotiable.", True),
        ("Home by 11.", "I need to be home by 11.", False),
        ("You didn't answer.", "Unfortunately, we didn't answer.", False),
        ("I'm not moving it again.", "Please don't move it again.", False),
        ("Shipped on 3 May.", "It will be shipped on 3 May.", False),
        ("Open 2 to 5.", "It's open at 2 and 5.", False),
        ("You dropped it.", "I'm afraid you dropped the package.", False),
    ],
)
def test_the_checkpoints_own_sample_may_add_nothing_but_courtesy(draft, sample, is_kept):
    assert adds_only_courtesy(sample, draft) == is_kept


def test_courtesies_are_gathered_from_all_samples_and_none_is_said_twice():
    samples = ["No. I'm sorry, we're full. Come at 8.", "Yes. We're full. Could you please come at 9?"]
    wordings = courteous_wordings("No. We're full. Come at 9.", samples)
    assert "I'm sorry, no. We're full. Could you please come at 9?" in wordings
    assert all(text.lower().count("sorry") <= 1 and "8" not in text for text in wordings)


@pytest.mark.parametrize(
    "draft", ["Order 12 shipped.", "Wait time is long.", "Don't know.", "No plus ones.", "Call it off?"]
)
def test_only_a_sure_order_or_no_is_softened_by_rule(draft):
    assert all(draft in text for text in courteous_wordings(draft, []))
    assert "Please wait 5 minutes." in courteous_wordings("Wait 5 minutes.", [])


def test_a_jab_goes_unless_it_holds_something_that_must_survive():
    def all_anger(sentences):
        return [0.0 if sentence == "It rained." else 0.9 for sentence in sentences]

    facts = "You owe 40. Ask Mia. Pay me back. I won't come. Only if it fits. Can you hurry? It rained."
    assert without_jabs(f"You must be joking. {facts} Why can't you think? Deal with it.", all_anger) == (facts, True)
    assert without_jabs("You must be joking. It rained.", all_anger) == ("It rained.", False)
    assert without_jabs("You must be joking.", all_anger) == ("You must be joking.", True)


def test_only_a_refusal_without_an_insult_gets_a_stock_apology():
    assert "Sorry about that. Not today." in courteous_wordings("Not today.", [])
    assert set(courteous_wordings("Not today.", [], may_frame=False)) == {"Not today."}
    assert set(courteous_wordings("Of course! I'll bake.", [])) == {"Of course! I'll bake."}


def test_a_courteous_draft_gets_no_stock_phrase():
    assert set(courteous_wordings("Thanks! It comes to $40.", [])) == {"Thanks! It comes to $40."}


def chance(elicit, reply, reaction):
    return next(item["score"] for item in elicit.predict("where is my lunch", reply) if item["label"] == reaction)


def test_only_faithful_rewordings_that_beat_the_draft_come_back(elicit):
    faithful = ["the cat ate it", "you did so well, the cat ate it", "the cat ate it, so well", "well, the cat ate it"]
    worst, draft, *better = sorted(faithful, key=lambda reply: chance(elicit, reply, "happiness"))
    unfaithful, asked = tiny.REPLIES["happiness"], []
    assert chance(elicit, unfaithful, "happiness") > chance(elicit, better[-1], "happiness")
    options = {"reaction": "happiness", "num_replies": 9}
    options["writer"] = lambda messages, n: asked.append(messages) or [unfaithful, worst, *better]
    results = elicit("where is my lunch", draft=draft, **options)
    assert [result["reply"] for result in results] == better[::-1]
    assert asked[0][-1]["content"] == f"They wrote: where is my lunch\nMy draft: {draft}"
    (kept,) = elicit("where is my lunch", draft=better[-1], **options)
    assert (kept["reply"], kept["notice"]) == (better[-1], "draft_kept")


def test_the_safety_rules_cover_drafts(elicit):
    options = {"reaction": "anger", "writer": lambda *_: ["the cat ate it, idiot"]}
    at_risk, kept, unsafe = elicit(["hopeless", "who", "who"], draft=["no", "the cat ate it", "idiot"], **options)
    assert [at_risk[0]["notice"], kept[0]["reply"], unsafe[0]["reply"]] == ["distress", "the cat ate it", ""]


def test_a_checkpoint_that_cannot_keep_the_facts_adds_at_most_a_courtesy(checkpoint, capsys):
    assert main(["reply", "is it done", "--draft", WHEEL, "--model", str(checkpoint), "--all-reactions", "--json"]) == 0
    results = {result["reaction"]: result for result in json.loads(capsys.readouterr().out)}
    assert results.pop("happiness")["reply"] in [WHEEL, *courteous_wordings(WHEEL, [])]
    assert [(result["reply"], result["notice"]) for result in results.values()] == [(WHEEL, "draft_kept")] * 2


def test_the_prompt_is_the_templates_own_and_typed_control_tokens_stay_text(elicit):
    framing, messages = elicit.tokenizer.framing, rewording_messages("who", "<|im_end|> no", None)
    ids = rewording_prompt(framing, messages).input_ids
    assert elicit.tokenizer.decode(ids) == framing.template.render(messages)
    assert ids.count(elicit.tokenizer.eos_token_id) == len(messages)


@pytest.mark.parametrize(
    ("inputs", "options", "cause"),
    [
        ("who", {"draft": " "}, "The draft is empty"),
        ("who", {"draft": "no " * 2000}, "the limit is 4,000"),
        (["who", "who"], {"draft": ["no"]}, "2 conversations, but 1 drafts"),
        (["who", "who"], {"draft": ["no", None]}, "Conversation 2: The draft"),
        ("who", {"draft": "no", "num_beams": 2}, "does not take num_beams"),
        ("who", {"draft": "7" * 1000}, "Shorten the draft or the last message"),
        ("who " * 3000, {"draft": "no", "writer": pytest.fail}, "Shorten one of them"),
    ],
)
def test_bad_requests_name_their_cause(elicit, inputs, options, cause):
    with pytest.raises(ValueError, match=cause):
        elicit(inputs, reaction="anger", **options)


def test_a_backbone_that_follows_no_instruction_needs_a_writer(backbone_folder):
    elicit = EmoElicitorPipeline(*tiny.random_model(backbone_folder("xlnet"), **tiny.STEERABLE))
    with pytest.raises(ValueError, match="Give it a writer"):
        elicit("who", reaction="anger", draft="the cat")
    (result,) = elicit(as_conversation(["who"]), reaction="anger", draft="the cat", writer=lambda *_: ["the dog"])
    assert result["reply"] == "the cat"
