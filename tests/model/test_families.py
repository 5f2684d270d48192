"""Any causal family, against its stock model. Every prompt here is longer than the sliding windows."""

import shutil

import pytest
import tiny
import torch
from transformers import AutoConfig, AutoModel, AutoModelForCausalLM, AutoTokenizer, BitsAndBytesConfig, T5Config

from modeling_emoelicitor import EmoElicitorModel, EmoElicitorPipeline, EmoElicitorTokenizer, as_conversation
from modeling_emoelicitor.engine_decoding import decode
from modeling_emoelicitor.layout import IGNORED
from modeling_emoelicitor.training import add_lora

SHAPE = {"hidden_size": 32, "intermediate_size": 48, "num_hidden_layers": 2, "num_attention_heads": 4}
GROUPED = {"num_key_value_heads": 2, "head_dim": 8}
MIXED = {"sliding_window": 5, "layer_types": ["sliding_attention", "full_attention"]}
FAMILIES = {
    "llama": GROUPED,
    "mistral": GROUPED | {"sliding_window": 5},
    "mixtral": GROUPED | {"sliding_window": 5, "num_local_experts": 3},
    "qwen2": GROUPED | MIXED | {"use_sliding_window": True},
    "qwen3": GROUPED,
    "gemma2": GROUPED | MIXED | {"attn_logit_softcapping": 0.5, "final_logit_softcapping": 2.0},
    "gemma3_text": GROUPED | MIXED,
    "phi": {},
    "phi3": {"sliding_window": 5},
    "granite": {"logits_scaling": 4.0, "embedding_multiplier": 3.0, "residual_multiplier": 0.5},
    "cohere2": GROUPED | MIXED,
    "gpt_neox": {},
    "opt": {"ffn_dim": 48, "word_embed_proj_dim": 32},
}


@pytest.fixture(scope="module")
def save_family(backbone_folder, tmp_path_factory):
    def save(model_type, **settings):
        folder = shutil.copytree(backbone_folder("llama"), tmp_path_factory.mktemp(model_type), dirs_exist_ok=True)
        ids = {"bos_token_id": 0, "eos_token_id": 2, "pad_token_id": 0}
        # The vocabulary is padded, as real ones are.
        config = AutoConfig.for_model(model_type, vocab_size=512, **ids, **SHAPE | settings)
        torch.manual_seed(0)
        tiny.perturb(AutoModelForCausalLM.from_config(config)).save_pretrained(folder)
        return folder

    return save


@pytest.fixture(scope="module", params=FAMILIES)
def family(request, save_family):
    return save_family(request.param, **FAMILIES[request.param])


def test_logits_tokens_and_the_packed_loss_are_the_stock_ones(family, tmp_path):
    stock, (new, tokenizer) = AutoModelForCausalLM.from_pretrained(family), tiny.new_model(family, latents="none")
    new.save_pretrained(tmp_path)
    model, report = AutoModel.from_pretrained(tmp_path, output_loading_info=True)
    assert not any(report.values())
    words = tokenizer.output_vocab_size
    barred = [*model.config.control_token_ids, *range(words, 512)]

    inputs = tiny.prompts(tokenizer, tiny.CONTEXTS[2:3])
    expected = stock(inputs["input_ids"]).logits.index_fill(-1, torch.tensor(barred), -torch.inf)
    torch.testing.assert_close(model(**inputs).logits, expected, atol=1e-4, rtol=1e-4)

    length = {"min_new_tokens": 7, "max_new_tokens": 7}
    alone = (tiny.prompts(tokenizer, [context])["input_ids"] for context in tiny.CONTEXTS[1:3])
    greedy = [stock.generate(ids, suppress_tokens=barred, **length)[0, -7:].tolist() for ids in alone]
    for options in ({}, {"custom_generate": decode}):
        assert (
            model.generate(**tiny.prompts(tokenizer, tiny.CONTEXTS[1:3]), **length, **options)[:, -7:].tolist()
            == greedy
        )

    batch = tiny.collate(model, tokenizer)
    labels = batch["labels"].roll(-1, -1)
    logits = stock(batch["input_ids"]).logits[..., :words]
    losses = torch.nn.functional.cross_entropy(logits.mT, labels, ignore_index=IGNORED, reduction="none")
    torch.testing.assert_close(model(**batch).reconstruction_loss, losses.sum(-1), atol=1e-3, rtol=1e-4)


def test_lora_finds_its_targets_on_a_backbone_that_stays_in_bfloat16(family):
    model, tokenizer = tiny.new_model(family, dtype=torch.bfloat16, **tiny.STEERABLE)
    adapted = add_lora(model, 2).train()
    adapted(**tiny.collate(model, tokenizer)).loss.backward()
    trained = {name: p for name, p in adapted.named_parameters() if p.requires_grad}
    assert sum("lora_B" in name for name in trained) >= 8 and not any("lm_head" in name for name in trained)
    assert all(p.dtype == torch.float32 and p.grad is not None for p in trained.values())
    merged = adapted.merge_and_unload()
    assert {p.dtype for p in merged.backbone.parameters()} == {torch.bfloat16}
    chat = as_conversation(["who"], "the cat")
    assert EmoElicitorPipeline(merged, tokenizer)(chat, reaction="anger", max_new_tokens=2)[0]["probability"] > 0


def test_a_backbone_is_saved_and_loaded_in_its_own_precision(backbone_folder, tmp_path):
    model, _ = tiny.random_model(backbone_folder("llama"), dtype=torch.bfloat16, **tiny.STEERABLE)
    model.save_pretrained(tmp_path)
    loaded = AutoModel.from_pretrained(tmp_path)
    assert (loaded.dtype, loaded.reaction_head.classifier.weight.dtype) == (torch.bfloat16, torch.float32)
    torch.testing.assert_close(loaded.state_dict(), model.state_dict(), atol=0, rtol=0)


@pytest.mark.parametrize(
    ("model_type", "settings", "cause"),
    [
        ("bert", {}, "not the stock ones"),  # it reads in both directions
        ("bloom", {}, "attention interface"),
        ("lfm2", {"layer_types": ["conv", "full_attention"], "num_key_value_heads": 2}, "'conv' layers"),
    ],
)
def test_a_family_that_fails_the_check_is_refused_by_name(save_family, model_type, settings, cause):
    with pytest.raises(ValueError, match=f"'{model_type}' model, which is not supported.*{cause}"):
        tiny.new_model(save_family(model_type, **settings))


@pytest.mark.parametrize("cls", [EmoElicitorModel, EmoElicitorTokenizer])
def test_a_model_that_is_not_causal_is_refused_by_name(tmp_path, cls):
    T5Config().save_pretrained(tmp_path)
    with pytest.raises(ValueError, match=r"'t5' model.*not a causal"):
        cls.from_backbone(tmp_path, ["joy"])


def test_offloading_and_quantised_loading_are_refused_and_one_device_works(checkpoint, tmp_path):
    with pytest.raises(ValueError, match="must fit on one device"):
        AutoModel.from_pretrained(checkpoint, device_map="auto", max_memory={"cpu": 150_000}, offload_folder=tmp_path)
    with pytest.raises(ValueError, match="Quantised loading"):
        AutoModel.from_pretrained(checkpoint, quantization_config=BitsAndBytesConfig(load_in_8bit=True))
    parts = AutoModel.from_pretrained(checkpoint, device_map="auto"), AutoTokenizer.from_pretrained(checkpoint)
    assert EmoElicitorPipeline(*parts)("I am so tired", reaction="anger")[0]["reply"] == tiny.REPLIES["anger"]
