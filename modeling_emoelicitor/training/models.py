"""The model that a run starts from: new on a backbone, new from scratch, or an earlier checkpoint."""

import logging
from collections import Counter
from typing import Any, cast

import torch
from datasets import Dataset
from peft import PeftModel
from transformers import XLNetConfig

from ..base import ElicitingModel
from ..baselines import RecurrentModel
from ..configuration_emoelicitor import EmoElicitorConfig
from ..loading import open_checkpoint, open_config
from ..modeling_emoelicitor import EmoElicitorModel
from ..sharing.terms import record_parent
from ..starter import path_of
from ..tokenization_emoelicitor import EmoElicitorTokenizer
from .arguments import ModelArguments
from .corpus import all_texts, reaction_names
from .labels import move_to_labels
from .lora import add_lora

logger = logging.getLogger(__name__)

HEAD_SIZE = 64
WINDOWS = ("max_context_tokens", "max_reply_tokens")
SETTINGS = (
    *("latents", "latent_size", "latent_recipe", "kl_budget", "auxiliary_weight", "use_next_utterance"),
    *("label_dropout", "reaction_loss_weight"),
)


def starting_model(
    arguments: ModelArguments, rows: Dataset, mixed_precision: bool = False
) -> tuple[ElicitingModel | PeftModel, EmoElicitorTokenizer]:
    """The model and its tokenizer, for the labels of `rows`."""
    windows, settings = (
        {key: getattr(arguments, key) for key in keys if getattr(arguments, key) is not None}
        for keys in (WINDOWS, SETTINGS)
    )
    if not arguments.is_pretrained:
        texts, size = all_texts(rows), arguments.vocab_size
        tokenizer = EmoElicitorTokenizer.from_corpus(texts, reaction_names(rows), vocab_size=size, **windows)
        return _checked(_random_model(arguments, tokenizer, rows, settings), settings), tokenizer

    labels, name, revision = reaction_names(rows), path_of(arguments.backbone), arguments.backbone_revision
    # Weights that learn need float32. Frozen ones stay as they are, unless the run is to compute in float32.
    dtype = "auto" if arguments.lora_rank and mixed_precision else torch.float32
    if isinstance(config := open_config(name, revision), EmoElicitorConfig):
        if config.latents != "none" and settings.get("latent_size", config.latent_size) != config.latent_size:
            raise ValueError(f"--latent_size cannot change in fine-tuning; the checkpoint's is {config.latent_size}.")
        if config.latents == "none" and settings.get("latents", "none") != "none":
            settings.setdefault("latent_recipe", "budget")
        opened, tokenizer = open_checkpoint(name, revision, dtype=dtype, **settings)
        model = cast(EmoElicitorModel, opened)
        if model.config.has_kl_budget and not config.has_kl_budget:
            logger.warning("The latent layers start anew, under the `budget` recipe.")
            model.start_latents()
        tokenizer.init_kwargs.update(windows)
        logger.warning(move_to_labels(model, tokenizer, labels))
    else:
        tokenizer = EmoElicitorTokenizer.from_backbone(name, labels, revision=revision, **windows)
        model = EmoElicitorModel.from_backbone(name, labels, revision=revision, dtype=dtype, **settings)
    record_parent(_checked(model, settings).config, name, revision)
    model.config.record_base_model(name)
    if "max_reply_tokens" in windows:
        model.generation_config.max_new_tokens = tokenizer.max_reply_tokens
    return add_lora(model, arguments.lora_rank) if arguments.lora_rank else model, tokenizer


def _checked(model: ElicitingModel, settings: dict[str, Any]) -> ElicitingModel:
    if "kl_budget" in settings and not model.config.has_kl_budget:
        raise ValueError("--kl_budget has no effect without latents and --latent_recipe budget.")
    return model


def _random_model(
    arguments: ModelArguments, tokenizer: EmoElicitorTokenizer, rows: Dataset, settings: dict[str, Any]
) -> ElicitingModel:
    width = arguments.hidden_size
    if arguments.lora_rank:
        raise ValueError("--lora_rank needs a pretrained backbone: it would freeze random weights.")
    if arguments.baseline:
        if unused := settings.keys() - {"latent_size", "auxiliary_weight"}:
            raise ValueError(f"The recurrent baselines have no setting {', '.join(sorted(unused))}.")
        return RecurrentModel.from_corpus(arguments.baseline, tokenizer, rows, hidden_size=width, **settings)
    shape: dict[str, Any] = {"d_model": width, "d_inner": 4 * width, "n_head": max(1, width // HEAD_SIZE)}
    xlnet = XLNetConfig(vocab_size=len(tokenizer), n_layer=arguments.num_layers, **shape)
    model = EmoElicitorModel.from_scratch(xlnet, tokenizer, **settings)
    # Otherwise the layers learn to give the words' frequencies whatever they read, and are slow to recover.
    model.output_bias.data.copy_(_log_frequencies(tokenizer, rows))
    return model


def _log_frequencies(tokenizer: EmoElicitorTokenizer, rows: Dataset) -> torch.Tensor:
    """Of each output token in the replies, smoothed and centred."""
    counts = Counter(token for reply in rows["response"] for token in tokenizer.encode_reply(reply))
    logs = torch.tensor([counts[token] + 0.1 for token in range(tokenizer.output_vocab_size)]).log()
    return logs - logs.mean()
