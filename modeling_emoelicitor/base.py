"""What the pipeline and the Trainer expect of a model: EmoElicitor, or one of the paper's baselines."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from transformers import GenerationConfig, GenerationMixin, PreTrainedModel

from .configuration_emoelicitor import ElicitingConfig
from .heads import ReactionHead
from .hub import SharedModel
from .stopping import StopAtStrings
from .tokenization_emoelicitor import EmoElicitorTokenizer

# They need outputs, caches or a second model that the token layout does not provide for.
UNSUPPORTED_ARGUMENTS = (
    *("output_attentions", "output_hidden_states", "cache_implementation", "prefill_chunk_size", "token_healing"),
    *("assistant_model", "assistant_early_exit", "prompt_lookup_num_tokens"),
)


def end_token_ids(ids: int | Sequence[int] | None) -> list[int]:
    """A generation config's `eos_token_id`, as a list."""
    return [ids] if isinstance(ids, int) else list(ids or [])


def given_settings(generation_config: GenerationConfig | None) -> dict[str, Any]:
    """The settings that were made in it, as arguments of `generate`."""
    settings = {} if generation_config is None else vars(generation_config)
    return {
        name: value
        for name, value in settings.items()
        if value is not None and not name.startswith("_") and name != "transformers_version"
    }


class ElicitingModel(SharedModel, PreTrainedModel, GenerationMixin):  # type: ignore[misc]
    """A model that is bound to one tokenizer and its reactions."""

    config: ElicitingConfig
    reaction_head: ReactionHead | None
    accepts_loss_kwargs = True
    opened_by_pipeline = False  # by name, so that no caller handed it in

    @classmethod
    def _supports_default_dynamic_cache(cls) -> bool:
        return False  # `forward` makes the cache that it needs

    def generate(  # type: ignore[override]
        self, inputs: Tensor | None = None, generation_config: GenerationConfig | None = None, **options: Any
    ) -> Any:
        """The standard `generate`. What a checkpoint bars stays barred beside what the caller does."""
        options = {**given_settings(generation_config), **options}
        for name in UNSUPPORTED_ARGUMENTS:
            if options.get(name) not in (None, False):
                raise ValueError(f"This model's generate does not support {name}.")
        if options.get("guidance_scale") not in (None, 1):
            raise ValueError("This model's generate does not support guidance_scale. The pipeline does.")
        for name in ("bad_words_ids", "suppress_tokens"):
            if name in options:
                options[name] = [*(getattr(self.generation_config, name) or []), *(options[name] or [])] or None
        tokenizer, strings = (
            options.pop("tokenizer", None),
            options.get("stop_strings", self.generation_config.stop_strings),
        )
        if strings and tokenizer is not None:  # without a tokenizer, the stock `generate` asks for one
            stop = StopAtStrings(tokenizer, strings, (options["input_ids"] if inputs is None else inputs).shape[1])
            options.update(stop_strings=None, stopping_criteria=[*(options.get("stopping_criteria") or []), stop])
        if options.get("max_length") is not None:
            options.setdefault("max_new_tokens", None)  # or the checkpoint's would win
        return super().generate(inputs, **options)

    def _adopt(self, tokenizer: EmoElicitorTokenizer, other_ends: Sequence[int] = ()) -> None:
        """`other_ends` are the tokens, beside the tokenizer's, with which the backbone ends a reply."""
        ends = list(dict.fromkeys([tokenizer.eos_token_id, *other_ends]))
        self.config.id2label = dict(enumerate(tokenizer.reactions))
        self.config.label2id = {label: index for index, label in enumerate(tokenizer.reactions)}
        self.config.tokenizer_fingerprint = tokenizer.fingerprint()
        self.config.control_token_ids = sorted(tokenizer.control_token_ids() - {*ends})
        self.generation_config.update(
            bos_token_id=None,
            eos_token_id=ends if len(ends) > 1 else ends[0],
            pad_token_id=tokenizer.pad_token_id,
            max_new_tokens=tokenizer.max_reply_tokens,
            begin_suppress_tokens=ends,
            use_cache=True,
            _from_model_config=False,
        )

    def check_tokenizer(self, tokenizer: Any) -> None:
        if not hasattr(tokenizer, "fingerprint") or tokenizer.fingerprint() != self.config.tokenizer_fingerprint:
            raise self._wrong_tokenizer("This tokenizer does not belong to the checkpoint.")

    def _wrong_tokenizer(self, cause: str) -> ValueError:
        return ValueError(
            f"{cause} Load the tokenizer from the same place as the model, and encode with its apply_chat_template. "
            f"The checkpoint's reactions are: {', '.join(self.config.reactions)}."
        )

    def _checked_types(self, input_ids: Tensor, token_type_ids: Tensor | None) -> Tensor:
        if input_ids.numel() == 0:
            raise ValueError("The input is empty.")
        if token_type_ids is None:
            raise self._wrong_tokenizer("The input has no token_type_ids.")
        if input_ids.shape[1] > 1 and input_ids.max() >= self.config.get_text_config().vocab_size:
            raise self._wrong_tokenizer("The input has ids outside the checkpoint's vocabulary.")
        return token_type_ids

    def _generable(self, logits: Tensor) -> Tensor:
        """Logits over the whole vocabulary, as `generate` expects, with no chance for input-only or control tokens."""
        if input_only := self.config.get_text_config().vocab_size - logits.shape[-1]:
            logits = torch.nn.functional.pad(logits, (0, input_only), value=-torch.inf)
        logits[..., self.config.control_token_ids or []] = -torch.inf
        return logits
