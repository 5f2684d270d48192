"""A backbone's tokenizer with a checkpoint's reactions.

`layout.py` defines the sequences, a framing spells them for the backbone, and `truncation.py` fits them to the window.
"""

import hashlib
import json
import os
import warnings
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, replace
from functools import cached_property
from typing import Any, Self

import torch
from tokenizers import AddedToken, Tokenizer
from transformers import AutoConfig, AutoTokenizer, BatchEncoding, TokenizersBackend

from .configuration_emoelicitor import check_backbone, max_positions
from .control_tokens import control_tokens
from .conversation import Conversation
from .framing_chat import ChatFraming, ChatTemplate
from .framing_markers import MarkerFraming, Markers, markers_for
from .instructions import Prompting, prompting_for
from .layout import Context, Framing, Tokens, example, pad_examples, prompt
from .pushing import SharedPart
from .reactions import check_reactions, plain_name, resolve_reaction, short_names
from .truncation import fit_context
from .vocabulary import adapt_xlnet_vocabulary, train_xlnet_vocabulary

XLNET_CONTEXT_TOKENS, CAUSAL_CONTEXT_TOKENS = 192, 1024
MAX_REPLY_TOKENS = 64


class EmoElicitorTokenizer(SharedPart, TokenizersBackend):  # type: ignore[misc]
    """Turns conversations and reactions into the model's input."""

    model_input_names = ["input_ids", "token_type_ids", "attention_mask"]  # noqa: RUF012
    padding_side = "left"

    @classmethod
    def from_backbone(
        cls, name_or_path: str | os.PathLike, reactions: Sequence[str], *, revision: str | None = None, **windows: int
    ) -> Self:
        """The tokenizer for a new model. `windows` are `max_context_tokens` and `max_reply_tokens`."""
        config = AutoConfig.from_pretrained(name_or_path, revision=revision)
        check_backbone(config)
        if config.model_type != "xlnet":
            windows.setdefault("max_context_tokens", min(CAUSAL_CONTEXT_TOKENS, max_positions(config)))
        stock = AutoTokenizer.from_pretrained(name_or_path, revision=revision)
        if not isinstance(stock, TokenizersBackend):
            raise ValueError(f"The tokenizer of {name_or_path} is not built on the tokenizers library, as it must be.")
        return cls._from_stock(stock, config.model_type, reactions, **windows)

    @classmethod
    def from_corpus(
        cls, texts: Iterable[str], reactions: Sequence[str], *, vocab_size: int = 8000, **windows: int
    ) -> Self:
        """The tokenizer for an XLNet trained from scratch: a sentencepiece vocabulary learned from `texts`."""
        check_reactions(reactions)
        return cls._from_stock(train_xlnet_vocabulary(texts, reactions, vocab_size), "xlnet", reactions, **windows)

    @classmethod
    def _from_stock(
        cls,
        stock: TokenizersBackend,
        model_type: str,
        reactions: Sequence[str],
        max_context_tokens: int = XLNET_CONTEXT_TOKENS,
        max_reply_tokens: int = MAX_REPLY_TOKENS,
    ) -> Self:
        backend = Tokenizer.from_str(stock.backend_tokenizer.to_str())
        backend.post_processor = None
        if model_type == "xlnet":
            adapt_xlnet_vocabulary(backend)
        if stock.chat_template and model_type != "xlnet":
            template = ChatTemplate.of(stock)
            framing = {"backbone_template": asdict(template), "prompt_settings": asdict(prompting_for(backend))}
            end_id = ChatFraming(backend, template, Prompting()).reply_end
        else:
            markers = markers_for(stock, model_type)
            framing, end_id = {"markers": asdict(markers)}, markers.reply_end
        reply_end = stock.eos_token if end_id is None else backend.id_to_token(end_id)
        tokenizer = cls(
            tokenizer_object=backend,
            eos_token=reply_end,
            pad_token=stock.pad_token or reply_end,
            unk_token=stock.unk_token,
            split_special_tokens=True,
            output_vocab_size=len(stock),
            max_context_tokens=max_context_tokens,
            max_reply_tokens=max_reply_tokens,
            **framing,
        )
        tokenizer.set_reactions(reactions)
        return tokenizer

    @property
    def reactions(self) -> list[str]:
        return self.init_kwargs["reactions"]

    @property
    def label_words(self) -> dict[str, str]:
        """The reactions that a prompt names in other words than their labels."""
        return self.init_kwargs.get("label_words", {})

    @property
    def output_vocab_size(self) -> int:
        """Ids from here on are input-only."""
        return self.init_kwargs["output_vocab_size"]

    @property
    def max_context_tokens(self) -> int:
        return self.init_kwargs["max_context_tokens"]

    @property
    def max_reply_tokens(self) -> int:
        return self.init_kwargs["max_reply_tokens"]

    @property
    def prompting(self) -> Prompting:
        return Prompting(**self.init_kwargs.get("prompt_settings", {}))

    @cached_property
    def framing(self) -> Framing:
        if template := self.init_kwargs.get("backbone_template"):
            return ChatFraming(self.backend_tokenizer, ChatTemplate(**template), self.prompting)
        return MarkerFraming(self, Markers(**self.init_kwargs["markers"]))

    def control_token_ids(self) -> set[int]:
        template = self.init_kwargs.get("backbone_template", {}).get("source", "")
        return set(control_tokens(self.backend_tokenizer, template))

    def fingerprint(self) -> str:
        """Changes with whatever changes the meaning of an id."""
        framing = self.init_kwargs.get("markers") or self.init_kwargs["backbone_template"]
        meaning = [self.get_vocab(), framing, self.reactions]
        return hashlib.sha256(json.dumps(meaning, sort_keys=True).encode()).hexdigest()[:16]

    def set_prompting(self, **settings: Any) -> None:
        """Changes how a chat model is instructed. `settings` are fields of `Prompting`."""
        if not isinstance(self.framing, ChatFraming):
            raise ValueError("This checkpoint is not prompted through a chat template, so it takes no instruction.")
        self.init_kwargs["prompt_settings"] = asdict(replace(self.prompting, **settings))
        self.framing.prompting = self.prompting

    def set_reactions(self, reactions: Sequence[str]) -> None:
        """Replaces the labels. One that the vocabulary cannot spell becomes an input-only token."""
        check_reactions(reactions)
        unspellable = [reaction for reaction in reactions if self.unk_token_id in self.framing.label_ids(reaction)]
        if self.add_tokens([AddedToken(reaction, normalized=False) for reaction in unspellable]):
            del self.framing  # it may hold a copy of the vocabulary
        # A new label could be the very word that stands for an old one.
        all_known = set(reactions) <= set(self.init_kwargs.get("reactions", []))
        words = {name: text for name, text in self.label_words.items() if all_known and name in reactions}
        self._check_distinct(reactions, words)
        self.init_kwargs.update(reactions=list(reactions), short_names=short_names(reactions), label_words=words)

    def set_label_words(self, words: Mapping[str, str]) -> None:
        """Replaces `label_words`, for generation and training alike. With `{}`, every reaction goes by its label.

        For a chat model they can be whole sentences, which say how to get the reaction.
        """
        for name, text in words.items():
            if not isinstance(text, str) or not text.strip() or self.unk_token_id in self.framing.label_ids(text):
                raise ValueError(
                    f"The words for {name!r} are {text!r}, but must be text that the vocabulary can spell."
                )
        resolved = {self.resolve_reaction(name): text.strip() for name, text in words.items()}
        self._check_distinct(self.reactions, resolved)
        self.init_kwargs["label_words"] = resolved

    def _check_distinct(self, reactions: Sequence[str], words: Mapping[str, str]) -> None:
        seen: dict[tuple[int, ...], str] = {}
        for reaction in reactions:
            ids = tuple(self.framing.label_ids(words.get(reaction, reaction)))
            if ids in seen:
                raise ValueError(f"The reactions {seen[ids]!r} and {reaction!r} are the same to this tokenizer.")
            seen[ids] = reaction

    def resolve_reaction(self, name: object) -> str:
        return resolve_reaction(name, self.reactions, self.init_kwargs["short_names"])

    def apply_chat_template(  # type: ignore[override]
        self,
        conversation: Conversation | Sequence[Conversation],
        *,
        reaction: str | Sequence[str] | None = None,
        add_generation_prompt: bool = False,
        tokenize: bool = True,
        padding: bool | str | None = None,
        return_tensors: str | None = None,
        return_dict: bool = True,
    ) -> Any:
        """Encodes one conversation, or a list of them, for `generate`.

        Args:
            reaction: The reaction that the reply should get: one for all conversations, or one for each.
            add_generation_prompt: End with the label and the start of the reply, as `generate` needs.
            padding: Pad a batch on the left. The default is to do so when tensors are asked for.
        """
        batched = bool(conversation) and isinstance(conversation[0], (list, tuple))
        conversations: Any = conversation if batched else [conversation]
        wanted = reaction if isinstance(reaction, (list, tuple)) else [reaction] * len(conversations)
        if len(wanted) != len(conversations):
            raise ValueError(f"There are {len(conversations)} conversations, but {len(wanted)} reactions.")
        if reaction is not None and not add_generation_prompt:
            raise ValueError("A reaction is part of the generation prompt: pass add_generation_prompt=True.")
        contexts = [self.encode_context(messages) for messages in conversations]
        if dropped := sum(context.dropped_turns for context in contexts):
            warnings.warn(f"{dropped} older turns do not fit max_context_tokens, and are left out.", stacklevel=2)
        rows = [Tokens() + context for context in contexts]
        if add_generation_prompt:
            rows = [self.encode_prompt(context, name) for context, name in zip(rows, wanted, strict=True)]
        if not tokenize:
            texts = [self.decode(row.input_ids) for row in rows]
            return texts if batched else texts[0]
        features = [vars(row) for row in rows]
        encoding: BatchEncoding = self.pad(
            features if batched or return_tensors else features[0],
            padding=bool(return_tensors) if padding is None else padding,
            return_tensors=return_tensors,
        )
        return encoding if return_dict else encoding["input_ids"]

    def encode_context(self, conversation: Conversation, room: int | None = None) -> Context:
        return fit_context(self.framing, conversation, self.max_context_tokens, room)

    def encode_prompt(self, context: Tokens, reaction: object) -> Tokens:
        return prompt(self.framing, context, self.framing.label_ids(self.words_for(reaction)))

    def encode_reply(self, reply: str) -> list[int]:
        """The whole reply and its end token. Input-only tokens are left out, since they cannot be written."""
        ids = self.framing.text_ids(reply.strip())
        return [*(token for token in ids if token < self.output_vocab_size), self.eos_token_id]

    def encode_example(
        self, context: Tokens, reply: str, reaction: str | None = None, next_utterance: str = ""
    ) -> dict[str, list[int]]:
        """A whole line of the layout, with `labels` on the reply.

        Without a reaction it is for scoring, and the reply is whole. With one it is for training, and the reply and
        the next utterance stop at `max_reply_tokens`. A reply that is cut has no end token, or the model would learn
        to stop in mid-sentence.
        """
        if reaction is None:
            return example(prompt(self.framing, context, []), self.encode_reply(reply))
        limit, reaction = self.max_reply_tokens, self.resolve_reaction(reaction)
        following = self.framing.text_ids(next_utterance.strip())[:limit] if next_utterance else []
        is_emoji = reaction in self.init_kwargs["short_names"].values()
        is_shown = is_emoji and plain_name(reaction) in plain_name(str(self.decode(following)))
        # The posterior is told the reaction by name: a chat model's instruction is addressed to the writer.
        name = f" {reaction}" if isinstance(self.framing, ChatFraming) else ""
        label = self.framing.text_ids(name) if name else self.framing.label_ids(self.words_for(reaction))
        return example(
            self.encode_prompt(context, reaction),
            self.encode_reply(reply)[:limit],
            following,
            [] if is_shown else label,
        )

    def pad_examples(self, examples: Sequence[dict[str, list[int]]]) -> dict[str, torch.Tensor]:
        return pad_examples(examples, self.pad_token_id)

    def words_for(self, reaction: object) -> str:
        label = self.resolve_reaction(reaction)
        return self.label_words.get(label, label)
