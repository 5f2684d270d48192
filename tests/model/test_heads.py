import pytest
import tiny
import torch

from modeling_emoelicitor import EmoElicitorPipeline
from modeling_emoelicitor.training import add_lora

SETTINGS = {"latents": "none", "reaction_loss_weight": 1.0, "reaction_layer": 1, "rates_quality": True}
DRAFTS = [*tiny.REPLIES.values(), "oh", "I see what you mean", "we lost the game"]


@pytest.fixture
def parts(backbone_folder):
    model, tokenizer = tiny.random_model(backbone_folder("llama"), **SETTINGS)
    model.type_embedding.weight.data.zero_()
    model.reaction_head.classifier.weight.data /= 20  # or it alone would decide the order
    return model, tokenizer


@torch.no_grad()
def stock_reading(model, tokenizer, context, reply):
    """The heads' input, from the stock model's own hidden states."""
    prompt = f"<|im_start|>user\n{context}<|im_end|>\n<|im_start|>assistant\n"
    start, ids = (tokenizer.encode(text, split_special_tokens=False) for text in (prompt, prompt + reply))
    layer = model.backbone(torch.tensor([ids]), output_hidden_states=True).hidden_states[1]
    states = model.backbone.model.norm(layer)[0, len(start) - 1 :]
    return torch.cat([states.mean(0), states[-1]])


def test_replies_rank_by_reaction_sense_and_groundedness_at_the_chosen_layer(parts):
    model, tokenizer = parts
    pooled = torch.stack([stock_reading(model, tokenizer, "hello", draft) for draft in DRAFTS])
    anger = model.reaction_head(pooled).softmax(-1)[:, 1]
    order = (anger * model.quality_head(pooled).sigmoid().prod(-1)).argsort(descending=True)
    assert not torch.equal(order, anger.argsort(descending=True))
    ranked = EmoElicitorPipeline(model, tokenizer).rank("hello", DRAFTS, reaction="anger")
    assert [result["reply"] for result in ranked] == [DRAFTS[index] for index in order]
    assert [result["probability"] for result in ranked] == pytest.approx(anger[order].tolist(), abs=1e-5)


def test_training_reads_the_same_layer_and_leaves_the_quality_head_alone(parts):
    model, tokenizer = parts
    row = tiny.ROWS[0]
    expected = model.reaction_head(stock_reading(model, tokenizer, row["context"][0], row["response"])).log_softmax(-1)
    batch = tiny.collate(model, tokenizer, [row])
    torch.testing.assert_close(model(**batch).reaction_loss[0], -expected[0])
    for trained in (model.train(), add_lora(model, 2).train()):
        trained(**batch).loss.backward()
        assert all(parameter.grad is not None for parameter in trained.parameters() if parameter.requires_grad)
        assert not any(parameter.requires_grad for parameter in model.quality_head.parameters())


@pytest.mark.parametrize("layer", [0, 3])
def test_a_layer_that_the_backbone_lacks_is_refused(backbone_folder, layer):
    with pytest.raises(ValueError, match="between 1 and 2"):
        tiny.new_model(backbone_folder("llama"), reaction_layer=layer)
