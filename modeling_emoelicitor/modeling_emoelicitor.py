"""The EmoElicitor model (Li et al., IJCAI 2020): one class for all of the paper's variants and for every backbone."""

import os
from collections.abc import Sequence
from typing import Any, Self

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from transformers import AutoModelForCausalLM, Cache, DynamicCache, PreTrainedConfig, PreTrainedModel
from transformers import initialization as init
from transformers.cache_utils import DynamicLayer
from transformers.dynamic_module_utils import custom_object_save

from .backbones import build_backbone, check_against_stock, lower_layers, output_logits, run_backbone
from .base import ElicitingModel, end_token_ids
from .branches import Branch, Sections, pack
from .configuration_emoelicitor import EmoElicitorConfig
from .heads import GaussianLayer, LatentHead, QualityHead, ReactionHead
from .layout import IGNORED
from .masks import last_visible_positions, positions_of, prompt_end, visibility
from .migration import FORMAT_1_NAMES, expect_format_1_weights, finish_migration
from .objective import EmoElicitorOutput, loss_parts, with_total
from .pipeline_emoelicitor import EmoElicitorPipeline
from .safety import SafetyWeights
from .tokenization_emoelicitor import EmoElicitorTokenizer
from .xlnet import CachedXLNetModel

HEADS = ("latent_head", "reaction_head", "quality_head")


class EmoElicitorModel(ElicitingModel):
    """A backbone, in its own precision, and the new layers around it, in float32."""

    config: EmoElicitorConfig
    base_model_prefix = "backbone"
    supports_gradient_checkpointing = True
    _supports_sdpa = _supports_attention_backend = True
    _keep_in_fp32_modules_strict = ["type_embedding", "output_bias", *HEADS, "safety"]  # noqa: RUF012

    def __init__(self, config: EmoElicitorConfig, backbone: PreTrainedModel | None = None) -> None:
        super().__init__(config)
        text = config.get_text_config()
        hidden_size, words = text.hidden_size, config.output_vocab_size or text.vocab_size
        self.backbone = build_backbone(config.text_config) if backbone is None else backbone
        expect_format_1_weights(self)
        self.type_embedding = nn.Embedding(3, hidden_size)
        self.output_bias = nn.Parameter(torch.empty(words))  # b_o
        self.latent_head = None
        if config.latents != "none":
            self.latent_head = LatentHead(hidden_size, config.latent_size, words, single=config.latents == "single")
        self.reaction_head = ReactionHead(hidden_size, len(config.reactions)) if config.reaction_loss_weight else None
        self.quality_head = QualityHead(hidden_size) if config.rates_quality else None
        self.safety = SafetyWeights(config.safety) if config.safety else None
        self.post_init()

    def _init_weights(self, module: nn.Module) -> None:
        if module is self:
            init.zeros_(self.output_bias)
        elif isinstance(module, nn.Embedding):
            init.zeros_(module.weight)  # so that a pretrained backbone starts out undisturbed
        elif isinstance(module, nn.Linear):
            init.xavier_uniform_(module.weight, gain=module.INITIAL_GAIN if isinstance(module, GaussianLayer) else 1.0)
            if module.bias is not None:
                init.zeros_(module.bias)
        else:
            super()._init_weights(module)

    @classmethod
    def from_pretrained(cls, *args: Any, **kwargs: Any) -> Any:  # type: ignore[override]
        if any(kwargs.get(name) for name in ("quantization_config", "load_in_4bit", "load_in_8bit")):
            raise ValueError("Quantised loading (quantization_config, load_in_4bit, load_in_8bit) is not supported.")
        kwargs["key_mapping"] = FORMAT_1_NAMES | (kwargs.get("key_mapping") or {})
        loaded: Any = super().from_pretrained(*args, **kwargs)
        model = loaded[0] if kwargs.get("output_loading_info") else loaded
        devices = {str(device) for device in getattr(model, "hf_device_map", {}).values()}
        if len(devices) > 1 or "disk" in devices:
            raise ValueError(
                f"This device_map or max_memory spreads the model over {' and '.join(sorted(devices))}, "
                "which is not supported. It must fit on one device."
            )
        finish_migration(model)
        return loaded

    @classmethod
    def from_scratch(cls, text_config: PreTrainedConfig, tokenizer: EmoElicitorTokenizer, **settings: Any) -> Self:
        """A model with random weights. `settings` are fields of `EmoElicitorConfig`."""
        text_config.vocab_size = max(text_config.vocab_size, len(tokenizer))
        model = cls(_new_config(text_config, tokenizer, settings))
        model._adopt(tokenizer)
        model.start_latents()
        return model

    @classmethod
    def from_backbone(
        cls,
        name_or_path: str | os.PathLike,
        reactions: Sequence[str],
        *,
        revision: str | None = None,
        dtype: torch.dtype | str = "auto",
        **settings: Any,
    ) -> Self:
        """A new model on a pretrained XLNet or causal language model. `settings` are fields of `EmoElicitorConfig`."""
        tokenizer = EmoElicitorTokenizer.from_backbone(name_or_path, reactions, revision=revision)
        loaded: Any = AutoModelForCausalLM.from_pretrained(
            name_or_path, revision=revision, dtype=dtype, output_loading_info=True
        )
        stock, report = loaded
        if report["missing_keys"]:
            raise ValueError(f"{name_or_path} lacks these weights: {', '.join(sorted(report['missing_keys']))}.")
        if stock.config.model_type == "xlnet":
            _fit_vocabulary(stock.base_model, tokenizer)
            model = cls(_new_config(stock.config, tokenizer, settings))
            model.backbone.load_state_dict(stock.base_model.state_dict())
            model.output_bias.data.copy_(stock.get_output_embeddings().bias[: tokenizer.output_vocab_size])
        else:
            check_against_stock(stock)
            _fit_vocabulary(stock, tokenizer)
            model = cls(_new_config(stock.config, tokenizer, settings), stock)
        model._adopt(tokenizer, [i for i in end_token_ids(stock.generation_config.eos_token_id) if i < len(tokenizer)])
        model.config.record_base_model(name_or_path)
        model.start_latents()
        return model.eval()

    def start_latents(self) -> None:
        """Gives the latent layers the "budget" recipe's first values, from the backbone's word embeddings."""
        if self.latent_head is not None and self.config.has_kl_budget:
            words: Any = self.backbone.get_output_embeddings() or self.get_input_embeddings()
            self.latent_head.start_from_codes(words.weight[: len(self.output_bias)], self.config.kl_budget)

    def set_reactions(self, tokenizer: EmoElicitorTokenizer, reactions: Sequence[str]) -> None:
        """Moves the model and its tokenizer to other labels, for fine-tuning. What is known of a kept label stays."""
        self.check_tokenizer(tokenizer)
        known = self.config.reactions
        tokenizer.set_reactions(reactions)
        _fit_vocabulary(self.backbone, tokenizer)
        if self.reaction_head is not None:
            self.reaction_head.relabel(known, reactions)
        if not set(reactions) <= set(known):
            self.config.steering = None  # it was chosen for labels that the model knew well
        elif self.config.steering:
            for setting in ("approaches", "system_approaches", "stop_after_characters"):
                self.config.steering.pop(setting, None)  # it would override the style that is learned
            if len(reactions) < len(known):
                self.config.steering.pop("undertones", None)  # they may name a label that is gone
        self._adopt(tokenizer, end_token_ids(self.generation_config.eos_token_id))

    def train(self, mode: bool = True) -> Self:
        # Loading makes every parameter trainable, and distributed training waits for the gradient of each such one.
        for parameter in self.fixed_parameters():
            parameter.requires_grad_(False)
        return super().train(mode)

    def fixed_parameters(self) -> list[nn.Parameter]:
        """Those that training leaves alone. Without latents, a causal backbone trains as the stock model that it is."""
        fixed = [] if self.quality_head is None else list(self.quality_head.parameters())
        if isinstance(self.backbone, CachedXLNetModel):
            return [*fixed, *self.backbone.unused_parameters()]
        return [*fixed, self.output_bias, *self.type_embedding.parameters()] if self.latent_head is None else fixed

    @property
    def dtype(self) -> torch.dtype:
        return self.backbone.dtype

    def get_input_embeddings(self) -> nn.Module:
        return self.backbone.get_input_embeddings()

    def word_logits(self, states: Tensor) -> Tensor:
        """W_o1 and b_o: the backbone's own output layer, without the input-only tokens."""
        words = len(self.output_bias)
        if isinstance(self.backbone, CachedXLNetModel):
            return F.linear(states, self.backbone.word_embedding.weight[:words]) + self.output_bias
        return output_logits(self.backbone, states)[..., :words] + self.output_bias

    def embed(self, input_ids: Tensor, types: Tensor) -> Tensor:
        embeddings = self.get_input_embeddings()(input_ids)
        return embeddings + self.type_embedding(types).to(embeddings.dtype)

    def read_branches(
        self,
        input_ids: Tensor,
        types: Tensor,
        sections: Sections,
        reads: Sequence[tuple[Branch, Tensor]],
        depth: int | None = None,
    ) -> list[Tensor]:
        """For each branch and mask in `reads`, that branch's states at the masked tokens, all from one pass.

        With `depth`, the pass ends after that many layers.
        """
        branches = [branch for branch, _ in reads]
        packed = pack(branches, sections.context, input_ids, types, self.config.bidirectional_context)
        embeddings = self.embed(input_ids.flatten()[packed.sources], types.flatten()[packed.sources])
        backbone = self.backbone if depth is None else lower_layers(self.backbone, depth)
        states = run_backbone(backbone, embeddings, packed.positions, packed.visible, None).flatten(0, 1)
        return [states[slots[wanted]] for slots, (_, wanted) in zip(packed.slots, reads, strict=True)]

    def read_without_label(self, input_ids: Tensor, types: Tensor, sections: Sections, depth: int | None) -> Tensor:
        """The states at the reply start and at each token of the reply, as if no reaction had been asked for."""
        return self.read_branches(input_ids, types, sections, [sections.label_free()], depth)[0]

    def decoder_states(self, input_ids: Tensor, types: Tensor, present: Tensor, cache: Cache | None) -> Tensor:
        """The states of new tokens of a prompt or reply. `present` (rows, keys) marks the cached tokens too."""
        positions, new = positions_of(present), slice(-input_ids.shape[1], None)
        last_visible = last_visible_positions(
            positions[:, new], types, present[:, new], self.config.bidirectional_context
        )
        visible = visibility(present[:, None], positions, last_visible)
        return run_backbone(self.backbone, self.embed(input_ids, types), positions, visible, cache)

    def prior_logits(self, states: Tensor, start_states: Tensor, noise: Tensor | None = None) -> Tensor:
        """Next-token logits with latents from the prior: its mean, or with `noise` a sample."""
        logits = self.word_logits(states)
        if self.latent_head is not None:
            logits = logits + self.latent_head(states, self.latent_head.prior_of(states, start_states).sample(noise))
        return self._generable(logits)

    def prior_noise(self, seed: int | None, positions: Tensor) -> Tensor | None:
        """A function of the seed and the position alone, so that neither the cache nor the batch changes a draw."""
        if seed is None:
            return None
        if self.latent_head is None:
            raise ValueError("This checkpoint has no latents for latent_seed to sample.")
        steps, index = (positions * (not self.latent_head.single)).cpu().unique(return_inverse=True)
        generators = (torch.Generator().manual_seed(hash((seed, step)) % 2**63) for step in steps.tolist())
        draws = torch.stack([torch.randn(self.config.latent_size, generator=generator) for generator in generators])
        return draws[index].to(positions.device)

    def forward(
        self,
        input_ids: Tensor,
        attention_mask: Tensor | None = None,
        token_type_ids: Tensor | None = None,
        labels: Tensor | None = None,
        reaction_ids: Tensor | None = None,
        kl_weight: float = 1.0,
        latent_noise: Tensor | None = None,
        num_items_in_batch: Tensor | int | None = None,
        cache: Cache | None = None,
        use_cache: bool = False,
        logits_to_keep: int = 0,
        latent_seed: int | None = None,
        return_dict: bool = True,
    ) -> EmoElicitorOutput:
        """With `labels`, the loss and its parts; without, next-token logits under the prior.

        Args:
            labels: The reply's ids where it stands, and -100 elsewhere, as the collator gives them.
            reaction_ids: The reaction head's targets.
            kl_weight: The annealed weight of the KL term.
            latent_noise: (examples, length, latent size): fixes the posterior's samples.
            num_items_in_batch: The reply tokens in the whole update, when it spans several batches.
            latent_seed: Sample the prior with this seed, instead of taking its mean.
        """
        cached = 0 if cache is None else cache.get_seq_length()
        token_type_ids = self._checked_types(input_ids, token_type_ids)
        rows, length = input_ids.shape[0], cached + input_ids.shape[1]
        present = (input_ids.new_ones(rows, length) if attention_mask is None else attention_mask).bool()
        if labels is not None:
            if not (labels != IGNORED).any(-1).all() or (labels[:, 0] != IGNORED).any():
                raise ValueError("Each example needs labels on its reply and nowhere else: use EmoElicitorCollator.")
            sections = Sections(token_type_ids, present, labels)
            parts = loss_parts(self, input_ids, token_type_ids, sections, reaction_ids, latent_noise)
            return with_total(parts, self.config, kl_weight, num_items_in_batch)

        if use_cache and cache is None:
            cache = DynamicCache()  # it keeps what a sliding window has passed, since the masks cover every token
        if cache is not None and any(cache.is_sliding):
            raise ValueError("A cache with sliding windows is not supported. Pass DynamicCache(), or no cache.")
        states = self.decoder_states(input_ids, token_type_ids, present, cache)
        start_states = self._start_states(states, token_type_ids, present, cache)
        kept = slice(-logits_to_keep, None)
        noise = self.prior_noise(latent_seed, positions_of(present)[:, cached:][:, kept])
        return EmoElicitorOutput(logits=self.prior_logits(states[:, kept], start_states, noise), cache=cache)

    def _start_states(self, states: Tensor, types: Tensor, present: Tensor, cache: Cache | None) -> Tensor:
        """(rows, 1, hidden size): the state at the reply start.

        It is kept as an extra layer of the cache, where beam search reorders it with the rest.
        """
        if cache is not None and present.shape[1] > states.shape[1]:
            return cache.layers[-1].keys[:, 0]  # type: ignore[union-attr, index]
        start = prompt_end(torch.arange(states.shape[1], device=states.device), types, present) + 1
        first = states.take_along_dim(start.clamp(max=states.shape[1] - 1)[:, :, None], 1)
        if cache is not None:
            cache.layers.append(layer := DynamicLayer())
            layer.update(first[:, None], first[:, None])
        return first

    def save_pretrained(self, save_directory: str | os.PathLike, *args: Any, **kwargs: Any) -> None:  # type: ignore
        """Saves the code of the pipeline too, for those who load the checkpoint without the package."""
        os.makedirs(save_directory, exist_ok=True)
        custom_object_save(EmoElicitorPipeline, save_directory)
        super().save_pretrained(save_directory, *args, **kwargs)


def _new_config(
    text_config: PreTrainedConfig, tokenizer: EmoElicitorTokenizer, settings: dict[str, Any]
) -> EmoElicitorConfig:
    if unknown := settings.keys() - EmoElicitorConfig.__annotations__.keys():
        raise TypeError(f"EmoElicitorConfig has no setting {', '.join(sorted(unknown))}.")
    if settings.get("latents") != "none":
        settings = {"latent_recipe": "budget", **settings}
    settings = {**settings, "attn_implementation": {"text_config": text_config._attn_implementation}}
    config = EmoElicitorConfig(text_config=text_config, output_vocab_size=tokenizer.output_vocab_size, **settings)
    config.num_labels = len(tokenizer.reactions)
    return config


def _fit_vocabulary(backbone: PreTrainedModel, tokenizer: EmoElicitorTokenizer) -> None:
    known = backbone.config.get_text_config().vocab_size
    if len(tokenizer) > known:
        weight = backbone.resize_token_embeddings(len(tokenizer), mean_resizing=False).weight.data
        # The library would start all new tokens at the mean, and emoji labels would be hard to tell apart.
        weight[known:] = weight[:known].mean(0) + weight[:known].std(0) * torch.randn_like(weight[known:])
