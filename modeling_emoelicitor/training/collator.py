"""Corpus rows to a batch for the model."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import torch

from ..configuration_emoelicitor import ElicitingConfig
from ..conversation import as_conversation, check_conversation
from ..layout import Context, Tokens
from ..tokenization_emoelicitor import EmoElicitorTokenizer
from ..truncation import ending_that_fits

Row = Mapping[str, Any]


@dataclass
class EmoElicitorCollator:
    """Encodes and pads rows with `context`, `response`, `reaction` and, where known, `system` and `next_utterance`.

    Args:
        tokenizer: The model's tokenizer.
        config: The model's configuration.
        label_names: The corpus's ClassLabel names, when its rows give the reaction as a number.
    """

    tokenizer: EmoElicitorTokenizer
    config: ElicitingConfig
    label_names: Sequence[str] | None = None

    def __call__(self, rows: Sequence[Row]) -> dict[str, torch.Tensor]:
        reactions = [self.reaction(row) for row in rows]
        examples = [
            self.tokenizer.encode_example(self.context(row)[0], row["response"], reaction, self._following(row))
            for row, reaction in zip(rows, reactions, strict=True)
        ]
        reaction_ids = torch.tensor([self.tokenizer.reactions.index(reaction) for reaction in reactions])
        return {**self.tokenizer.pad_examples(examples), "reaction_ids": reaction_ids}

    def count_cut(self, rows: Iterable[Row]) -> Counter[str]:
        """How many rows lose text, in all (`rows`) and in each part."""
        counts: Counter[str] = Counter()
        tokenizer, limit = self.tokenizer, self.tokenizer.max_reply_tokens
        for row in rows:
            context, is_cut = self.context(row)
            lost = {
                "older_turns": context.dropped_turns > 0,
                "last_message": is_cut,
                "reply": len(tokenizer.encode_reply(row["response"])) > limit,
                "next_utterance": len(tokenizer.framing.text_ids(self._following(row).strip())) > limit,
            }
            counts.update(part for part, is_lost in (lost | {"rows": any(lost.values())}).items() if is_lost)
        return counts

    def context(self, row: Row) -> tuple[Context, bool]:
        """The row's context, and whether its last message lost its beginning. The system message is always whole."""
        tokenizer, turns = self.tokenizer, [row["context"]] if isinstance(row["context"], str) else row["context"]
        *earlier, last = conversation = as_conversation(turns, row.get("system"))
        check_conversation(conversation)
        # After the context come the label, the opening, the reply, the next utterance and the label again.
        after = 2 * (len(tokenizer.encode_prompt(Tokens(), self.reaction(row))) + tokenizer.max_reply_tokens)
        room = self.config.max_positions - after
        text, window = last["content"].strip(), tokenizer.max_context_tokens
        while True:
            last = last | {"content": ending_that_fits(tokenizer.framing, text, window)}
            context = tokenizer.encode_context([*earlier, last], room)
            if len(context) <= room:
                return context, last["content"] != text
            window = min(window, tokenizer.framing.turn_length(last)) - (len(context) - room)
            if window < 1:
                raise ValueError(
                    f"The row with the reply {row['response']!r:.60} does not fit the backbone's "
                    f"{self.config.max_positions:,} positions. Shorten its system message, or lower max_reply_tokens."
                )

    def reaction(self, row: Row) -> str:
        value = row["reaction"]
        numbered = isinstance(value, int) and self.label_names is not None and value >= 0
        return self.tokenizer.resolve_reaction(self.label_names[value] if numbered else value)  # type: ignore

    def _following(self, row: Row) -> str:
        return (getattr(self.config, "use_next_utterance", False) and row.get("next_utterance")) or ""
