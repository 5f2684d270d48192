import math

import pytest
import tiny
import torch

from modeling_emoelicitor import EmoElicitorPipeline, as_conversation
from modeling_emoelicitor.ranking import BLANK_CONTEXT
from modeling_emoelicitor.writing import Written

CONTEXT, TEXTS = "where is my lunch", ["the cat ate it", "who", "that is your own fault", "you did so well"]


def label_free_likelihood(model, tokenizer, context, reply):
    example = tokenizer.encode_example(tokenizer.encode_context(as_conversation([context])), reply)
    ids, types, labels = (torch.tensor(example[name]) for name in ("input_ids", "token_type_ids", "labels"))
    logits = model(ids[None], token_type_ids=types[None]).logits[0]
    return -torch.nn.functional.cross_entropy(logits[:-1], labels[1:]).item()


@pytest.mark.parametrize("latents", ["sequential", "single"])
@pytest.mark.parametrize("weights", [(0, 0, 0), (5, 0, 0), (0, 5, 0), (0, 0, 9), (0, 0, -9), (0.5, 1, 0.5)])
def test_candidates_are_ranked_by_reaction_likelihood_fit_and_undertone(backbone, latents, weights):
    model, tokenizer = tiny.random_model(backbone, latents=latents, **tiny.STEERABLE)
    elicit = EmoElicitorPipeline(model, tokenizer)
    elicit._write = lambda *_: [Written(text) for text in (*TEXTS, "who", "")]

    def merit(text):
        chance = {item["label"]: math.log(item["score"]) for item in elicit.predict(CONTEXT, text)}
        likelihood, blank = (label_free_likelihood(model, tokenizer, c, text) for c in (CONTEXT, BLANK_CONTEXT))
        return chance["anger"] + weights[0] * likelihood + weights[1] * (likelihood - blank) + weights[2] * chance["😂"]

    options = {"num_replies": 4, "num_candidates": 6, "likelihood_weight": weights[0], "fit_weight": weights[1]}
    options["undertones"] = {"Anger": {":joy:": weights[2]}, "happiness": {"anger": -100}}
    replies = [item["reply"] for item in elicit(CONTEXT, reaction="anger", **options)]
    assert replies == sorted(TEXTS, key=merit, reverse=True)
