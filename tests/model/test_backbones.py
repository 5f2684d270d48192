import pytest
import tiny
import torch
from safetensors.torch import load_file
from transformers import XLNetModel

from modeling_emoelicitor.attention import dropout
from modeling_emoelicitor.backbones import run_backbone
from modeling_emoelicitor.engine import choose_engine


def assert_states_equal_stock_xlnet(model, stock, tolerance=1e-5):
    generator = torch.Generator().manual_seed(0)
    input_ids = torch.randint(9, stock.config.vocab_size, (3, 11), generator=generator)
    visible = (torch.rand(3, 11, 11, generator=generator) < 0.6) | torch.eye(11, dtype=torch.bool)
    expected = stock(input_ids, perm_mask=(~visible).float()).last_hidden_state
    embeddings = model.embed(input_ids, torch.zeros_like(input_ids))

    def check(ours):
        states = run_backbone(ours.backbone, embeddings.detach(), torch.arange(11).expand(3, -1), visible, None)
        torch.testing.assert_close(states, expected, atol=tolerance, rtol=0)

    check(model)
    with torch.no_grad():
        check(model)
    with choose_engine(model, torch.float32).running() as fast:
        check(fast)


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
    for name, weight in load_file(backbone / "model.safetensors").items():
        if model.config.text_config.model_type == "xlnet":
            name = name.removeprefix("transformer.")
        loaded = ours["output_bias" if name == "lm_loss.bias" else f"backbone.{name}"]
        assert torch.equal(loaded[: len(weight)], weight), name


def test_gradient_checkpointing_changes_no_gradient(backbone):
    def gradients(checkpointing):
        model, tokenizer = tiny.random_model(backbone)
        for module in model.modules():
            if isinstance(module, torch.nn.Dropout):
                module.p = 0.1
        calls = []
        first_norm = next(module for module in model.backbone.modules() if "Norm" in type(module).__name__)
        first_norm.register_forward_hook(lambda *_: calls.append(1))
        if checkpointing:
            model.gradient_checkpointing_enable()
        model.train()(**tiny.collate(model, tokenizer)).loss.backward()
        assert len(calls) == 1 + checkpointing
        return [p.grad for p in model.parameters()]

    torch.testing.assert_close(gradients(True), gradients(False))


def test_gpt2s_low_logits_keep_their_differences_in_bfloat16(backbone_folder):
    model, _ = tiny.new_model(backbone_folder("gpt2"), latents="none", dtype=torch.bfloat16)
    weight = model.get_input_embeddings().weight.data
    weight[:, 0] = -10
    states = torch.randn(5, 32).index_fill(1, torch.tensor(0), 10).bfloat16()
    expected = (states.double() @ weight.double().T).log_softmax(-1)
    torch.testing.assert_close(model.word_logits(states).log_softmax(-1).double(), expected, atol=1e-3, rtol=0)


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
