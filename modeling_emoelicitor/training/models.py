"""The model that a run starts from: new on a backbone, new from scratch, or an earlier checkpoint."""

import copy
from typing import Any

import torch
from datasets import Dataset
from peft import LoraConfig, get_peft_model
from transformers import XLNetConfig

from ..baselines import RecurrentModel
from ..configuration_emoelicitor import EmoElicitorConfig
from ..loading import open_checkpoint, open_config
from ..modeling_emoelicitor import EmoElicitorModel
from ..starter import path_of
from ..tokenization_emoelicitor import EmoElicitorTokenizer
from .arguments import ModelArguments
from .corpus import all_texts, reaction_names

HEAD_SIZE = 64
WINDOWS = ("max_context_tokens", "max_reply_tokens")
SETTINGS = ("latents", "latent_size", "auxiliary_weight", "use_next_utterance", "label_dropout", "reaction_loss_weight")
LORA_TARGETS = {
    "xlnet": ["layer_1", "layer_2"],  # its attention weights are bare parameters
    "llama": ["q_proj", "k_proj", "v_proj", "o_proj", "gate_proj", "up_proj", "down_proj"],
    "gpt2": ["c_attn", "c_proj", "c_fc"],
}


def starting_model(arguments: ModelArguments, rows: Dataset) -> tuple[Any, Any]:
    """The model and its tokenizer, for the labels of `rows`."""
    reactions, name, revision = reaction_names(rows), arguments.backbone, arguments.backbone_revision
    name = name if arguments.from_scratch or arguments.baseline else path_of(name)
    windows, settings = (
        {key: getattr(arguments, key) for key in keys if getattr(arguments, key) is not None}
        for keys in (WINDOWS, SETTINGS)
    )
    if arguments.from_scratch or arguments.baseline:
        tokenizer = EmoElicitorTokenizer.from_corpus(
            all_texts(rows), reactions, vocab_size=arguments.vocab_size, **windows
        )
        model = _random_model(arguments, tokenizer, rows, settings)
    elif isinstance(config := open_config(name, revision), EmoElicitorConfig):
        if settings.get("latent_size", config.latent_size) != config.latent_size:
            raise ValueError(f"--latent_size cannot change in fine-tuning; the checkpoint's is {config.latent_size}.")
        model, tokenizer = open_checkpoint(name, revision, dtype=torch.float32, **settings)
        tokenizer.init_kwargs.update(windows)
        model.config.record_base_model(name)
        model.set_reactions(tokenizer, tokenizer.reactions if set(reactions) <= set(tokenizer.reactions) else reactions)
    else:
        tokenizer = EmoElicitorTokenizer.from_backbone(name, reactions, revision=revision, **windows)
        model = EmoElicitorModel.from_backbone(name, reactions, revision=revision, **settings)
    model.generation_config.max_new_tokens = tokenizer.max_reply_tokens
    return add_lora(model, arguments.lora_rank) if arguments.lora_rank else model, tokenizer


def _random_model(arguments: ModelArguments, tokenizer: Any, rows: Dataset, settings: dict[str, Any]) -> Any:
    width = arguments.hidden_size
    if arguments.lora_rank:
        raise ValueError("--lora_rank needs a pretrained backbone: it would freeze random weights.")
    if arguments.baseline:
        if unused := settings.keys() - {"latent_size", "auxiliary_weight"}:
            raise ValueError(f"The recurrent baselines have no setting {', '.join(sorted(unused))}.")
        return RecurrentModel.from_corpus(arguments.baseline, tokenizer, rows, hidden_size=width, **settings)
    shape: dict[str, Any] = {"d_model": width, "d_inner": 4 * width, "n_head": max(1, width // HEAD_SIZE)}
    xlnet = XLNetConfig(vocab_size=len(tokenizer), n_layer=arguments.num_layers, **shape)
    return EmoElicitorModel.from_scratch(xlnet, tokenizer, **settings)


def add_lora(model: Any, rank: int) -> Any:
    """Freezes the backbone under LoRA adapters; the new layers train in full. `merge_and_unload()` undoes it."""
    model_type = model.config.text_config.model_type
    trained = [name for name in ("type_embedding", "latent_head", "reaction_head") if getattr(model, name) is not None]
    if model_type == "xlnet":
        trained.append("word_embedding")  # for the emoji, which the backbone has never seen
    config = LoraConfig(
        r=rank,
        lora_alpha=rank,
        target_modules=LORA_TARGETS[model_type],
        modules_to_save=trained,
        fan_in_fan_out=model_type == "gpt2",
    )
    adapted: Any = get_peft_model(model, config)
    for module in adapted.modules():
        if hasattr(module, "cast_input_dtype_enabled"):
            module.cast_input_dtype_enabled = False  # it would cast up what autocast casts down again
    return adapted


def merged_copy(adapted: Any) -> Any:
    """A plain model with the adapters merged in. `adapted` stays as it is, and can train on."""
    # The copy leaves out mixed precision's wrapper around `forward`, which cannot be copied.
    return copy.deepcopy(adapted, {id(vars(adapted).get("forward")): None}).merge_and_unload()
