"""The EmoElicitor model (Li et al., IJCAI 2020): one class for all of the paper's variants and for every backbone."""

import os
from collections.abc import Sequence
from typing import Any, Self

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from transformers import AutoModelForCausalLM, Cache, DynamicCache, GenerationMixin, PreTrainedConfig
from transformers import initialization as init
from transformers.cache_utils import DynamicLayer
from transformers.dynamic_module_utils import custom_object_save

from .backbones import build_backbone, run_backbone
from .base import ElicitingModel
from .branches import Branch, Sections, pack
from .configuration_emoelicitor import EmoElicitorConfig
from .frozen import frozen_copy
from .heads import Gaussian, GaussianLayer, LatentHead, ReactionHead
from .layout import IGNORED
from .masks import positions_of, prompt_end, prompt_horizons, visibility
from .objective import EmoElicitorOutput, loss_parts, with_total
from .pipeline_emoelicitor import EmoElicitorPipeline
from .tokenization_emoelicitor import EmoElicitorTokenizer


class EmoElicitorModel(ElicitingModel):
    config: EmoElicitorConfig
    base_model_prefix = "backbone"
    supports_gradient_checkpointing = True
    _supports_sdpa = True
    _no_split_modules = ["CachedXLNetLayer", "LlamaDecoderLayer", "GPT2Block"]  # noqa: RUF012

    def __init__(self, config: EmoElicitorConfig) -> None:
        super().__init__(config)
        text = config.text_config
        hidden_size, words = text.hidden_size, config.output_vocab_size or text.vocab_size
        self.backbone = build_backbone(text)
        self.type_embedding = nn.Embedding(3, hidden_size)
        self.untied_output = None if text.tie_word_embeddings else nn.Linear(hidden_size, words, bias=False)
        self.output_bias = nn.Parameter(torch.empty(words))  # b_o
        self.latent_head = None if config.latents == "none" else LatentHead(hidden_size, config.latent_size, words)
        self.reaction_head = ReactionHead(hidden_size, len(config.reactions)) if config.reaction_loss_weight else None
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
    def from_scratch(cls, text_config: PreTrainedConfig, tokenizer: EmoElicitorTokenizer, **settings: Any) -> Self:
        """A model with random weights. `settings` are fields of `EmoElicitorConfig`."""
        if unknown := settings.keys() - EmoElicitorConfig.__annotations__.keys():
            raise TypeError(f"EmoElicitorConfig has no setting {', '.join(sorted(unknown))}.")
        text_config.vocab_size = max(text_config.vocab_size, len(tokenizer))
        text_config.dtype = torch.float32
        config = EmoElicitorConfig(text_config=text_config, output_vocab_size=tokenizer.output_vocab_size, **settings)
        config.num_labels = len(tokenizer.reactions)
        model = cls(config)
        model._adopt(tokenizer)
        return model

    @classmethod
    def from_backbone(
        cls, name_or_path: str | os.PathLike, reactions: Sequence[str], *, revision: str | None = None, **settings: Any
    ) -> Self:
        """A new model on a pretrained XLNet, Llama or GPT-2. `settings` are fields of `EmoElicitorConfig`."""
        tokenizer = EmoElicitorTokenizer.from_backbone(name_or_path, reactions, revision=revision)
        loaded: Any = AutoModelForCausalLM.from_pretrained(
            name_or_path, revision=revision, dtype=torch.float32, output_loading_info=True
        )
        stock, report = loaded
        if report["missing_keys"]:
            raise ValueError(f"{name_or_path} lacks these weights: {', '.join(sorted(report['missing_keys']))}.")
        output, words = stock.get_output_embeddings(), tokenizer.output_vocab_size
        if len(tokenizer) > stock.config.vocab_size:
            _grow_embeddings(stock.base_model, len(tokenizer))
        model = cls.from_scratch(stock.config, tokenizer, **settings)
        model.config.record_base_model(name_or_path)
        model.backbone.load_state_dict(stock.base_model.state_dict())
        with torch.no_grad():
            model.output_weight.copy_(output.weight[:words])
            if output.bias is not None:
                model.output_bias.copy_(output.bias[:words])
        return model.eval()

    def set_reactions(self, tokenizer: EmoElicitorTokenizer, reactions: Sequence[str]) -> None:
        """Moves the model and its tokenizer to other labels, for fine-tuning. What is known of a kept label stays."""
        self.check_tokenizer(tokenizer)
        known = self.config.reactions
        tokenizer.set_reactions(reactions)
        if len(tokenizer) > self.config.text_config.vocab_size:
            _grow_embeddings(self.backbone, len(tokenizer))
        if self.reaction_head is not None:
            self.reaction_head.relabel(known, reactions)
        if not set(reactions) <= set(known):
            self.config.steering = None  # it was chosen for labels that the model knew well
        elif len(reactions) < len(known) and self.config.steering:
            self.config.steering.pop("undertones", None)  # they may name a label that is gone
        self._adopt(tokenizer)

    def train(self, mode: bool = True) -> Self:
        # Loading makes every parameter trainable, and distributed training waits for the gradient of each such one.
        if self.config.bidirectional_context:
            for parameter in self.backbone.unused_parameters():
                parameter.requires_grad_(False)
        return super().train(mode)

    def get_input_embeddings(self) -> nn.Module:
        return self.backbone.get_input_embeddings()

    @property
    def output_weight(self) -> Tensor:
        """W_o1: the backbone's own output layer, without the input-only tokens."""
        return (self.untied_output or self.backbone.get_input_embeddings()).weight[: len(self.output_bias)]

    def word_logits(self, states: Tensor) -> Tensor:
        return F.linear(states, self.output_weight, self.output_bias)

    def embed(self, input_ids: Tensor, types: Tensor) -> Tensor:
        return self.backbone.get_input_embeddings()(input_ids) + self.type_embedding(types)

    def read_branches(
        self, input_ids: Tensor, types: Tensor, sections: Sections, reads: Sequence[tuple[Branch, Tensor]]
    ) -> list[Tensor]:
        """For each branch and mask in `reads`, that branch's states at the masked tokens, all from one pass."""
        branches = [branch for branch, _ in reads]
        packed = pack(branches, sections.context, input_ids, types, self.config.bidirectional_context)
        embeddings = self.embed(input_ids.take(packed.sources), types.take(packed.sources))
        states = run_backbone(self.backbone, embeddings, packed.positions, packed.visible, None).flatten(0, 1)
        return [states[slots[wanted]] for slots, (_, wanted) in zip(packed.slots, reads, strict=True)]

    def decoder_states(self, input_ids: Tensor, types: Tensor, present: Tensor, cache: Cache | None) -> Tensor:
        """The states of new tokens of a prompt or reply. `present` (rows, keys) marks the cached tokens too."""
        positions, new = positions_of(present), slice(-input_ids.shape[1], None)
        horizons = prompt_horizons(positions[:, new], types, present[:, new], self.config.bidirectional_context)
        visible = visibility(present[:, None], positions, horizons)
        return run_backbone(self.backbone, self.embed(input_ids, types), positions, visible, cache)

    def prior_logits(self, states: Tensor, prior_states: Tensor, noise: Tensor | None) -> Tensor:
        """Next-token logits with latents from the prior of `prior_states`: its mean, or with `noise` a sample."""
        logits = self.word_logits(states)
        if self.latent_head is not None:
            latents = Gaussian.from_layer(self.latent_head.prior(prior_states)).sample(noise)
            logits = logits + self.latent_head(states, latents.expand(*states.shape[:-1], -1))
        return self._generable(logits)

    def prior_noise(self, seed: int | None, rows: int, column: int) -> Tensor | None:
        """A function of the seed and the place alone, so that cached and uncached decoding draw the same."""
        if seed is None:
            return None
        step = column if self.config.latents == "sequential" else 0
        generator = torch.Generator().manual_seed(hash((seed, step)) % 2**63)
        return torch.randn(rows, 1, self.config.latent_size, generator=generator).to(self.device)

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
            cache = DynamicCache(config=self.config)
        all_states = self.decoder_states(input_ids, token_type_ids, present, cache)
        states = prior_states = all_states[:, -logits_to_keep:]
        if self.config.latents == "single":
            prior_states = self._reply_start_states(all_states, token_type_ids, present, cache)
        noise = None
        if latent_seed is not None:
            columns = range(length - prior_states.shape[1], length)
            noise = torch.cat([self.prior_noise(latent_seed, rows, column) for column in columns], 1)  # type: ignore
        return EmoElicitorOutput(logits=self.prior_logits(states, prior_states, noise), cache=cache)

    def _reply_start_states(self, states: Tensor, types: Tensor, present: Tensor, cache: Cache | None) -> Tensor:
        """(rows, 1, hidden size). Kept as an extra layer of the cache, where beam search reorders it with the rest."""
        layers = self.config.text_config.num_hidden_layers
        if cache is not None and cache.get_seq_length(layers):
            return cache.layers[layers].keys[:, 0]
        start = prompt_end(torch.arange(states.shape[1], device=states.device), types, present) + 1
        first = states.take_along_dim(start[:, :, None], 1)
        if cache is not None:
            cache.layers[layers:] = [DynamicLayer()]
            cache.update(first[:, None], first[:, None], layers)
        return first

    def save_pretrained(self, save_directory: str | os.PathLike, *args: Any, **kwargs: Any) -> None:  # type: ignore
        """Saves the code of the pipeline too, for those who load the checkpoint without the package."""
        os.makedirs(save_directory, exist_ok=True)
        custom_object_save(EmoElicitorPipeline, save_directory)
        super().save_pretrained(save_directory, *args, **kwargs)

    def for_inference(self, dtype: torch.dtype | None = None) -> Any:
        return frozen_copy(self, dtype)

    def generate(self, *args: Any, **kwargs: Any) -> Any:  # type: ignore[override]
        """The standard `generate`, run on weights laid out for inference. `latent_seed` samples the prior."""
        return GenerationMixin.generate(self.for_inference(), *args, **kwargs)


def _grow_embeddings(backbone: Any, size: int) -> None:
    """New rows are drawn at the scale of the old ones."""
    old = backbone.get_input_embeddings().weight.detach()
    new = old.mean(0) + old.std(0) * torch.randn(size - len(old), old.shape[1]).to(old)
    backbone.set_input_embeddings(nn.Embedding.from_pretrained(torch.cat([old, new]), freeze=False))
    backbone.config.vocab_size = size
