import pytest
import tiny
import torch
from safetensors.torch import load_file
from transformers import AutoModelForCausalLM, BertConfig, XLNetModel

from modeling_emoelicitor import EmoElicitorModel, EmoElicitorTokenizer
from modeling_emoelicitor.attention import dropout
from modeling_emoelicitor.backbones import run_backbone
from modeling_emoelicitor.frozen import frozen_copy


def assert_states_equal_stock_xlnet(model, stock, tolerance=1e-5):
    generator = torch.Generator().manual_seed(0)
    input_ids = torch.randint(9, stock.config.vocab_size, (3, 11), generator=generator)
    visible = (torch.rand(3, 11, 11, generator=generator) < 0.6) | torch.eye(11, dtype=torch.bool)
    expected = stock(input_ids, perm_mask=(~visible).float()).last_hidden_state
    embeddings = model.embed(input_ids, torch.zeros_like(input_ids))
    for ours, grad in ((model, True), (model, False), (frozen_copy(model), False)):
        with torch.set_grad_enabled(grad):
            states = run_backbone(ours.backbone, embeddings, torch.arange(11).expand(3, -1), visible, None)
        torch.testing.assert_close(states, expected, atol=tolerance, rtol=0)


def test_xlnet_states_equal_the_stock_model_under_any_mask(backbone_folder):
    model, _ = tiny.new_model(backbone_folder("xlnet"))
    assert_states_equal_stock_xlnet(model, XLNetModel.from_pretrained(backbone_folder("xlnet")))


@pytest.mark.hub
def test_real_xlnet_base_loads_and_equals_the_stock_model():
    name = "xlnet/xlnet-base-cased"
    try:
        stock = XLNetModel.from_pretrained(name)
    except OSError:
        pytest.skip(f"{name} does not download here")
    model, tokenizer = tiny.new_model(name)
    assert (tokenizer.output_vocab_size, len(tokenizer) // 1000) == (32000, 33)
    assert_states_equal_stock_xlnet(model, stock, tolerance=1e-3)  # twelve layers, and states in the tens


def test_every_stock_weight_is_loaded(backbone):
    model, _ = tiny.new_model(backbone)
    ours = model.state_dict()
    renamed = {"lm_loss.bias": "output_bias", "lm_head.weight": "untied_output.weight"}
    for name, weight in load_file(backbone / "model.safetensors").items():
        loaded = ours[renamed.get(name, "backbone." + name.partition(".")[2])]
        assert torch.equal(loaded[: len(weight)], weight), name


@pytest.mark.parametrize("kind", ["llama", "gpt2"])
def test_a_new_model_without_latents_has_the_stock_logits(backbone_folder, kind):
    model, tokenizer = tiny.new_model(backbone_folder(kind), latents="none")
    inputs = tiny.prompts(tokenizer, tiny.CONTEXTS[2:3])
    expected = AutoModelForCausalLM.from_pretrained(backbone_folder(kind))(inputs["input_ids"]).logits
    expected[..., model.config.control_token_ids] = -torch.inf
    torch.testing.assert_close(model(**inputs).logits, expected)
    with torch.no_grad():
        torch.testing.assert_close(frozen_copy(model)(**inputs).logits, expected)


@pytest.mark.parametrize("cls", [EmoElicitorModel, EmoElicitorTokenizer])
def test_an_unsupported_backbone_is_refused_by_name(tmp_path, cls):
    BertConfig().save_pretrained(tmp_path)
    with pytest.raises(ValueError, match=r"'bert' model.*xlnet, llama, gpt2"):
        cls.from_backbone(tmp_path, ["joy"])


def test_a_misspelled_setting_is_refused(backbone_folder):
    with pytest.raises(TypeError, match="no setting latent_sise"):
        tiny.new_model(backbone_folder("gpt2"), latent_sise=3)


def test_dropout_drops_its_share_and_keeps_the_mean():
    torch.manual_seed(0)
    values = torch.ones(401, 499, requires_grad=True)
    dropped = dropout(values, 0.1)
    dropped.sum().backward()
    assert (dropped == 0).float().mean().item() == pytest.approx(0.1, abs=0.003)
    assert dropped.max().item() == pytest.approx(1 / 0.9, rel=1e-4)
    assert torch.equal(values.grad, dropped)
