import json

import pytest
import tiny
import torch
from transformers import AutoConfig, AutoModel, AutoTokenizer

from modeling_emoelicitor import EmoElicitorConfig


@pytest.mark.parametrize("settings", [tiny.STEERABLE, {"latents": "single"}, {"latents": "none"}])
def test_save_and_load_are_exact(backbone, settings, tmp_path):
    model, tokenizer = tiny.random_model(backbone, **settings)
    model.save_pretrained(tmp_path)
    tokenizer.save_pretrained(tmp_path)
    loaded, report = AutoModel.from_pretrained(tmp_path, output_loading_info=True)
    assert not any(report.values())
    torch.testing.assert_close(loaded.state_dict(), model.state_dict(), rtol=0, atol=0)
    assert loaded.config.reactions == tiny.REACTIONS
    loaded.check_tokenizer(AutoTokenizer.from_pretrained(tmp_path))
    inputs = tiny.prompts(tokenizer)
    assert torch.equal(loaded(**inputs).logits, model(**inputs).logits)
    assert torch.equal(loaded.generate(**inputs), model.generate(**inputs))


def test_the_default_configuration_is_the_papers():
    config = EmoElicitorConfig()
    text = config.text_config
    assert (text.model_type, text.d_model, text.n_layer, text.vocab_size) == ("xlnet", 768, 12, 32000)
    assert (config.latents, config.latent_size, config.use_next_utterance) == ("sequential", 64, True)


def test_a_newer_format_is_refused(tmp_path):
    (tmp_path / "config.json").write_text(json.dumps({"model_type": "emoelicitor", "format_version": 3}))
    with pytest.raises(ValueError, match=r"format version 3.*Upgrade"):
        AutoConfig.from_pretrained(tmp_path)


def test_new_labels_keep_what_is_known_of_the_old(backbone, tmp_path):
    model, tokenizer = tiny.random_model(backbone, **tiny.STEERABLE)
    anger = model.reaction_head.classifier.weight[1].clone()
    model.set_reactions(tokenizer, ["anger", "喜"])
    model.save_pretrained(tmp_path)
    loaded = AutoModel.from_pretrained(tmp_path)
    loaded.check_tokenizer(tokenizer)
    assert loaded.config.label2id == {"anger": 0, "喜": 1}
    assert torch.equal(loaded.reaction_head.classifier.weight[0], anger)
    assert loaded(**tiny.collate(loaded, tokenizer, [tiny.ROWS[0] | {"reaction": "喜"}])).loss.isfinite()
