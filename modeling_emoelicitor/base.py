"""What the pipeline and the Trainer expect of a model: EmoElicitor, or one of the paper's baselines."""

from typing import Any

import torch
from torch import Tensor
from transformers import GenerationMixin, PreTrainedModel

from .hub import SharedModel
from .tokenization_emoelicitor import EmoElicitorTokenizer


class ElicitingModel(SharedModel, PreTrainedModel, GenerationMixin):
    """A model that is bound to one tokenizer and its reactions."""

    config: Any
    accepts_loss_kwargs = True

    def for_inference(self, dtype: torch.dtype | None = None) -> Any:
        """The fastest form of the model that computes in `dtype`, where there is one."""
        return self

    def _adopt(self, tokenizer: EmoElicitorTokenizer) -> None:
        self.config.id2label = dict(enumerate(tokenizer.reactions))
        self.config.label2id = {label: index for index, label in enumerate(tokenizer.reactions)}
        self.config.tokenizer_fingerprint = tokenizer.fingerprint()
        control = {token_id for token_id, token in tokenizer.added_tokens_decoder.items() if token.special}
        self.config.control_token_ids = sorted(control - {tokenizer.eos_token_id})
        self.generation_config.update(
            bos_token_id=None,
            eos_token_id=tokenizer.eos_token_id,
            pad_token_id=tokenizer.pad_token_id,
            max_new_tokens=tokenizer.max_reply_tokens,
            begin_suppress_tokens=[tokenizer.eos_token_id],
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
