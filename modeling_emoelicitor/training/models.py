"""The model that a run starts from: new on a backbone, new from scratch, or an earlier checkpoint."""

import copy
from typing import Any

import torch
from datasets import Dataset
from peft import LoraConfig, PeftModel, get_peft_model
from torch import nn
from transformers import XLNetConfig
from transformers.pytorch_utils import Conv1D

from ..baselines import RecurrentModel
from ..configuration_emoelicitor import EmoElicitorConfig
from ..hardware import best_device, has_fast_bfloat16
from ..loading import open_checkpoint, open_config
from ..modeling_emoelicitor import EmoElicitorModel
from ..starter import path_of
from ..tokenization_emoelicitor import EmoElicitorTokenizer
from .arguments import ModelArguments
from .corpus import all_texts, reaction_names

HEAD_SIZE = 64
WINDOWS = ("max_context_tokens", "max_reply_tokens")
SETTINGS = ("latents", "latent_size", "auxiliary_weight", "use_next_utterance", "label_dropout", "reaction_loss_weight")


def starting_model(arguments: ModelArguments, rows: Dataset) -> tuple[Any, Any]:
    """The model and its tokenizer, for the labels of `rows`."""
    reactions, name, revision = reaction_names(rows), arguments.backbone, arguments.backbone_revision
    name = name if arguments.from_scratch or arguments.baseline else path_of(name)
    windows, settings = (
        {key: getattr(arguments, key) for key in keys if getattr(arguments, key) is not None}
        for keys in (WINDOWS, SETTINGS)
    )
    # Weights that learn need float32. Frozen ones stay as they are, unless the hardware would have to emulate that.
    dtype = "auto" if arguments.lora_rank and has_fast_bfloat16(best_device()) else torch.float32
    if arguments.from_scratch or arguments.baseline:
        tokenizer = EmoElicitorTokenizer.from_corpus(
            all_texts(rows), reactions, vocab_size=arguments.vocab_size, **windows
        )
        model = _random_model(arguments, tokenizer, rows, settings)
    elif isinstance(config := open_config(name, revision), EmoElicitorConfig):
        if settings.get("latent_size", config.latent_size) != config.latent_size:
            raise ValueError(f"--latent_size cannot change in fine-tuning; the checkpoint's is {config.latent_size}.")
        model, tokenizer = open_checkpoint(name, revision, dtype=dtype, **settings)
        tokenizer.init_kwargs.update(windows)
        model.config.record_base_model(name)
        model.set_reactions(tokenizer, tokenizer.reactions if set(reactions) <= set(tokenizer.reactions) else reactions)
    else:
        tokenizer = EmoElicitorTokenizer.from_backbone(name, reactions, revision=revision, **windows)
        model = EmoElicitorModel.from_backbone(name, reactions, revision=revision, dtype=dtype, **settings)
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


def add_lora(model: EmoElicitorModel, rank: int) -> PeftModel:
    """Freezes the backbone under LoRA adapters; the new layers train in full. `merge_and_unload()` undoes it."""
    fixed = {id(parameter) for parameter in model.fixed_parameters()}
    trained = [
        name
        for name in ("type_embedding", "latent_head", "reaction_head")
        if (layer := getattr(model, name)) is not None and id(next(layer.parameters())) not in fixed
    ]
    if model.config.bidirectional_context:
        trained.append("word_embedding")  # for the emoji, which XLNet has never seen
    # XLNet's attention weights are bare parameters, so there only the feed-forward layers are found.
    decoder, output = set(model.backbone.get_decoder().modules()), model.backbone.get_output_embeddings()
    targets = {
        name: layer
        for name, layer in model.named_modules()
        if isinstance(layer, (nn.Linear, Conv1D)) and layer in decoder and layer is not output
    }
    config = LoraConfig(
        r=rank,
        lora_alpha=rank,
        target_modules=list(targets),
        modules_to_save=trained,
        fan_in_fan_out=any(isinstance(layer, Conv1D) for layer in targets.values()),
    )
    adapted: Any = get_peft_model(model, config)
    for module in adapted.modules():
        if hasattr(module, "cast_input_dtype_enabled") and model.dtype == torch.float32:
            module.cast_input_dtype_enabled = False  # it would cast up what autocast casts down again
    return adapted


def merged_copy(adapted: Any) -> Any:
    """A plain model with the adapters merged in. `adapted` stays as it is, and can train on."""
    # The copy leaves out mixed precision's wrapper around `forward`, which cannot be copied.
    return copy.deepcopy(adapted, {id(vars(adapted).get("forward")): None}).merge_and_unload()
