import itertools

import pytest
import tiny
import torch
from transformers import AutoModel, AutoTokenizer, GenerationConfig, pipeline

from modeling_emoelicitor import EmoElicitorPipeline, EmoElicitorTokenizer, as_conversation, pipeline_emoelicitor
from modeling_emoelicitor.hardware import fastest_dtype
from modeling_emoelicitor.request import make_request

PAPER = {"num_candidates": 1, "guidance_scale": 1, "do_sample": False}


@pytest.fixture(scope="module")
def elicit(checkpoint):
    return pipeline("emotion-elicitation", model=checkpoint, dtype=torch.float32)


def test_a_string_a_chat_and_a_batch(elicit):
    chat = as_conversation(tiny.CONTEXTS[2])
    (one,) = elicit("I am so tired", reaction=":joy:", **PAPER)
    assert (one["reply"], one["reaction"]) == (tiny.REPLIES["😂"], "😂")
    assert 0.9 < one["probability"] <= 1
    batch = elicit([chat, "I am so tired"], reaction="anger", **PAPER)
    alone = [elicit(item, reaction="anger", **PAPER) for item in (chat, "I am so tired")]
    assert batch == [[pytest.approx(replies[0], abs=1e-5)] for replies in alone]


def test_all_reactions_in_one_call(elicit):
    replies = elicit("I am so tired", reaction=elicit.reactions)
    assert {reply["reaction"]: reply["reply"] for reply in replies} == tiny.REPLIES


def test_batches_keep_their_order_and_equal_generate(backbone):
    model, tokenizer = tiny.random_model(backbone)
    output = model.generate(**tiny.prompts(tokenizer), max_new_tokens=5)[:, -5:]
    expected = [text.strip() for text in tokenizer.batch_decode(output, skip_special_tokens=True)]
    chats = [as_conversation(context) for context in tiny.CONTEXTS] * 5
    results = EmoElicitorPipeline(model, tokenizer)(chats, reaction="anger", max_new_tokens=5, batch_size=2)
    unranked = {"reaction": "anger", "probability": None, "notice": "unfinished"}
    assert results == [[{"reply": text, **unranked}] for text in expected * 5]


def test_a_batch_is_no_larger_than_its_cache_allows(elicit, monkeypatch):
    sizes, write = [], elicit._write
    monkeypatch.setattr(
        elicit, "_write", lambda model, rows, *rest: sizes.append(len(rows)) or write(model, rows, *rest)
    )
    prompt = tiny.prompts(elicit.tokenizer, [["I am so tired"]])["input_ids"].shape[1]
    # Keys and values, two layers, two heads of eight values, four bytes; three rows of a prompt and 64 new tokens.
    monkeypatch.setattr(pipeline_emoelicitor, "CACHE_BYTES", 2 * 2 * 16 * 4 * 3 * (prompt + 64))
    elicit(["I am so tired"] * 7, reaction="anger", **PAPER)
    assert sizes == [3, 3, 1]


def test_an_endless_stream_is_read_a_little_at_a_time(elicit):
    read = itertools.count()
    results = elicit((f"I am {i}" for i in read), reaction="anger", batch_size=2, **PAPER)
    assert next(results)[0]["reaction"] == "anger"
    assert next(read) == 16


def test_replies_are_distinct_and_carry_the_predicted_probability(elicit):
    torch.manual_seed(0)
    options = {"num_replies": 3, "num_candidates": 20, "temperature": 4.0, "guidance_scale": 1}
    replies = elicit("I am so tired", reaction="anger", **options)
    assert len({reply["reply"] for reply in replies}) == 3
    for reply in replies:
        scores = {item["label"]: item["score"] for item in elicit.predict("I am so tired", reply=reply["reply"])}
        assert reply["probability"] == pytest.approx(scores["anger"], abs=1e-4)


def test_predict(elicit):
    predictions = elicit.predict("where is my lunch", reply=list(tiny.REPLIES.values()))
    assert [scores[0]["label"] for scores in predictions] == tiny.REACTIONS
    scores = [item["score"] for item in predictions[0]]
    assert scores == sorted(scores, reverse=True) and sum(scores) == pytest.approx(1)
    with pytest.raises(ValueError, match="empty"):
        elicit.predict("hello", reply=" ")


def test_guidance_goes_on_when_the_only_plausible_token_is_forbidden(elicit):
    (reply,) = elicit("I am so tired", reaction="anger", guidance_scale=3, num_candidates=2, min_new_tokens=9)
    assert reply["reply"].startswith(tiny.REPLIES["anger"]) and reply["reply"] != tiny.REPLIES["anger"]


def test_stop_strings_end_a_reply_which_counts_as_finished(elicit):
    for options in ({"do_sample": False}, {"num_beams": 2}):
        (result,) = elicit("I am so tired", reaction="anger", stop_strings="your", **options)
        assert result["reply"] == "that is your" and "notice" not in result


def test_a_generation_config_a_lone_temperature_and_none_mean_what_they_say(elicit):
    def request(**options):
        return make_request(elicit.model, elicit.tokenizer, "anger", **options)

    assert request(streamer=None, num_beams=None) == request()
    assert request(generation_config=GenerationConfig(do_sample=True, top_k=3), top_p=0.5) == request(
        top_k=3, top_p=0.5
    )
    for config in (GenerationConfig(num_beams=2), elicit.model.generation_config):
        assert elicit("I am so tired", reaction="anger", generation_config=config)[0]["reply"] == tiny.REPLIES["anger"]
    torch.manual_seed(0)
    hot = elicit("I am so tired", reaction="anger", num_candidates=1, guidance_scale=1, temperature=50.0)
    assert hot[0]["reply"] != tiny.REPLIES["anger"]


def test_beam_search(elicit):
    assert elicit("I am so tired", reaction="anger", num_beams=3)[0]["reply"] == tiny.REPLIES["anger"]


def test_precision_is_chosen_for_the_hardware_unless_given(checkpoint, elicit):
    chosen = pipeline("emotion-elicitation", model=checkpoint)
    assert (chosen.compute_dtype, chosen.model.dtype) == (fastest_dtype(chosen.device), torch.float32)
    assert elicit.compute_dtype == torch.float32
    chosen.compute_dtype = torch.bfloat16
    assert chosen("I am so tired", reaction="anger")[0]["reply"] == tiny.REPLIES["anger"]


def test_a_saved_pipeline_loads_without_trusting_code(elicit, tmp_path):
    elicit.save_pretrained(tmp_path)
    assert type(pipeline("emotion-elicitation", model=tmp_path)) is EmoElicitorPipeline


@pytest.mark.parametrize(
    ("inputs", "options", "cause"),
    [
        ("", {}, "Message 1 is empty"),
        ([], {}, "empty"),
        (None, {}, "empty or not a list"),
        (["hello", " "], {}, "Conversation 2: Message 1 is empty"),
        ("hello", {"reaction": None}, "happiness, anger, 😂"),
        ("hello", {"reaction": "glee"}, "happiness, anger, 😂"),
        ("hello", {"num_candidates": 1_000_000}, "at most 256"),
        ("hello", {"max_new_tokens": 1_000_000}, "at most 512"),
        ("hello", {"num_replies": 2, "do_sample": False}, "do_sample"),
        ("hello", {"guidance_scale": float("nan")}, "guidance_scale"),
        ("hello", {"undertones": {"anger": {"glee": 1}}}, "undertones: Unknown reaction 'glee'"),
        ("hello", {"undertones": {"anger": 1}}, "undertones is .* but must be like"),
        ("hello", {"undertones": {"anger": {"happiness": float("nan")}}}, "undertones is"),
        ("hello", {"temprature": 2}, "temprature"),
        ("hello", {"max_length": 20}, "max_length.*use max_new_tokens"),
        ("hello", {"output_hidden_states": True}, "output_hidden_states"),
        ("hello", {"generation_config": GenerationConfig(return_dict_in_generate=True)}, "return_dict_in_generate"),
        ("hello", {"do_sample": False, "temperature": 0.5}, "temperature would have no effect"),
        ("hello", {"length_penalty": 2.0}, "length_penalty would have no effect"),
        ("hello", {"writer": print, "top_p": 0.5}, "cannot honour top_p"),
        ("hello", {"writer": lambda *_: "yes"}, "must return a list"),
        ("hello", {"writer": lambda *_: [" "]}, "only empty ones"),
        (["who " * 3000], {}, "holds only 2,048"),
    ],
)
def test_bad_requests(elicit, inputs, options, cause):
    with pytest.raises(ValueError, match=cause):
        elicit(inputs, **{"reaction": "anger", **options})


def test_a_checkpoints_own_defaults_come_between_the_callers_and_the_packages(backbone_folder, tmp_path):
    model, tokenizer = tiny.new_model(backbone_folder("llama"), **tiny.STEERABLE)

    def settings(**options):
        request = make_request(model, tokenizer, "anger", **options)
        return request.num_candidates, request.guidance_scale, request.generation.get("temperature")

    assert settings() == (16, 1, 0.8)
    model.config.steering = {"num_candidates": 5, "guidance_scale": 1.5, "temperature": 0.3}
    model.save_pretrained(tmp_path)
    model = AutoModel.from_pretrained(tmp_path)
    assert settings() == (5, 1.5, 0.3)
    assert settings(num_candidates=2, guidance_scale=3, temperature=2.0) == (2, 3, 2.0)
    assert settings(**PAPER) == (1, 1, None)
    model.set_reactions(tokenizer, tokenizer.reactions)
    assert settings() == (5, 1.5, 0.3)
    model.set_reactions(tokenizer, ["anger", "relief"])
    assert settings() == (16, 1, 0.8)
    model.config.steering = {"candidates": 5}
    with pytest.raises(ValueError, match="has candidates, but takes only"):
        settings()


def test_a_label_is_guided_by_default_and_an_instruction_is_not(backbone):
    model, tokenizer = tiny.new_model(backbone, **tiny.STEERABLE)
    instructed = model.config.text_config.model_type == "llama"
    assert make_request(model, tokenizer, "anger").guidance_scale == (1 if instructed else 4)


def test_a_checkpoints_undertones_hold_until_the_caller_or_a_change_of_labels_ends_them(backbone_folder):
    model, tokenizer = tiny.new_model(backbone_folder("llama"), **tiny.STEERABLE)
    model.config.steering = {"num_candidates": 5, "undertones": {"anger": {"happiness": -1}}}
    model.set_reactions(tokenizer, tokenizer.reactions)
    assert make_request(model, tokenizer, "anger").weights.undertones == {"anger": {"happiness": -1}}
    assert make_request(model, tokenizer, "anger", undertones={}).weights.undertones == {}
    model.set_reactions(tokenizer, ["anger", "😂"])
    request = make_request(model, tokenizer, "anger")
    assert (request.num_candidates, request.weights.undertones) == (5, {})


def test_steering_is_refused_where_it_was_not_trained(backbone_folder):
    plain = EmoElicitorPipeline(*tiny.new_model(backbone_folder("xlnet")))
    with pytest.raises(ValueError, match="label_dropout=0"):
        plain("hello", reaction="anger", guidance_scale=2)
    with pytest.raises(ValueError, match="reaction_loss_weight=0"):
        plain("hello", reaction="anger", num_candidates=2)
    with pytest.raises(ValueError, match="reaction_loss_weight=0"):
        plain.predict("hello", reply="hi")


def test_a_tokenizer_of_another_checkpoint_is_refused(checkpoint, backbone_folder):
    strangers = [
        AutoTokenizer.from_pretrained(backbone_folder("llama")),
        EmoElicitorTokenizer.from_backbone(backbone_folder("llama"), ["joy"]),
        EmoElicitorTokenizer.from_backbone(backbone_folder("xlnet"), tiny.REACTIONS),
    ]
    for tokenizer in strangers:
        with pytest.raises(ValueError, match=r"does not belong.*happiness, anger, 😂"):
            pipeline("emotion-elicitation", model=AutoModel.from_pretrained(checkpoint), tokenizer=tokenizer)
