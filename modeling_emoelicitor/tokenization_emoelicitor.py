"""Conversations to token ids.

The chat template is Python, not Jinja: each text is encoded apart from the markers around it, so nothing that a user
types can become a control token, and whole turns can be dropped to fit the window.
"""

import hashlib
import json
import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict
from functools import cached_property
from typing import Any, Self

import torch
from tokenizers import AddedToken, Tokenizer
from transformers import AutoConfig, AutoTokenizer, BatchEncoding, TokenizersBackend

from .configuration_emoelicitor import check_backbone
from .layout import IGNORED, LABEL, REACTOR, REPLIER, ROLE_TYPES, Markers, Tokens, prompt, turn
from .reactions import check_reactions, plain_name, resolve_reaction, short_names
from .vocabulary import adapt_xlnet_vocabulary, markers_for, train_xlnet_vocabulary

Conversation = Sequence[Mapping[str, str]]

MAX_CONTEXT_TOKENS = 192
MAX_REPLY_TOKENS = 64
# Text is cut to this many characters a token before it is encoded, so a huge message costs no more than a long one.
MAX_TOKEN_CHARACTERS = 32


def as_conversation(turns: Sequence[str]) -> list[dict[str, str]]:
    """Messages for alternating turns, of which the last is the user's."""
    return [{"role": "user" if (len(turns) - i) % 2 else "assistant", "content": text} for i, text in enumerate(turns)]


def check_conversation(conversation: Any) -> None:
    if not isinstance(conversation, (list, tuple)) or not conversation:
        raise ValueError("The conversation is empty or not a list. Give at least one role/content message.")
    for number, message in enumerate(conversation, start=1):
        if not isinstance(message, Mapping) or not isinstance(message.get("content"), str):
            raise ValueError(f"Message {number} must be a dict with a 'role' and a text 'content'.")
        if message.get("role") not in ROLE_TYPES:
            raise ValueError(f"Message {number} has the role {message.get('role')!r}; use 'user' or 'assistant'.")
        if not message["content"].strip():
            raise ValueError(f"Message {number} is empty.")
    if conversation[-1]["role"] != "user":
        raise ValueError("The last message must be the user's: the reply answers it.")


class EmoElicitorTokenizer(TokenizersBackend):
    """A backbone's tokenizer with the reactions, their short names and the token layout."""

    model_input_names = ["input_ids", "token_type_ids", "attention_mask"]  # noqa: RUF012
    padding_side = "left"

    @classmethod
    def from_backbone(
        cls, name_or_path: str | os.PathLike, reactions: Sequence[str], *, revision: str | None = None, **windows: int
    ) -> Self:
        """The tokenizer for a new model. `windows` are `max_context_tokens` and `max_reply_tokens`."""
        config = AutoConfig.from_pretrained(name_or_path, revision=revision)
        check_backbone(config)
        stock = AutoTokenizer.from_pretrained(name_or_path, revision=revision)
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
        stock: Any,
        model_type: str,
        reactions: Sequence[str],
        max_context_tokens: int = MAX_CONTEXT_TOKENS,
        max_reply_tokens: int = MAX_REPLY_TOKENS,
    ) -> Self:
        markers = markers_for(stock, model_type)
        backend = Tokenizer.from_str(stock.backend_tokenizer.to_str())
        backend.post_processor = None
        if model_type == "xlnet":
            adapt_xlnet_vocabulary(backend)
        reply_end = backend.id_to_token(markers.reply_end)
        tokenizer = cls(
            tokenizer_object=backend,
            eos_token=reply_end,
            pad_token=stock.pad_token or reply_end,
            unk_token=stock.unk_token,
            split_special_tokens=True,
            markers=asdict(markers),
            output_vocab_size=len(stock),
            max_context_tokens=max_context_tokens,
            max_reply_tokens=max_reply_tokens,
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

    @cached_property
    def _markers(self) -> Markers:
        return Markers(**self.init_kwargs["markers"])

    def fingerprint(self) -> str:
        """Changes with whatever changes the meaning of an id."""
        meaning = [self.get_vocab(), self.init_kwargs["markers"], self.reactions]
        return hashlib.sha256(json.dumps(meaning, sort_keys=True).encode()).hexdigest()[:16]

    def set_reactions(self, reactions: Sequence[str]) -> None:
        """Replaces the labels. One that the vocabulary cannot spell becomes an input-only token."""
        check_reactions(reactions)
        unspellable = [reaction for reaction in reactions if self.unk_token_id in self._word_ids(reaction)]
        self.add_tokens([AddedToken(reaction, normalized=False) for reaction in unspellable])
        # A new label could be the very word that stands for an old one.
        all_known = set(reactions) <= set(self.init_kwargs.get("reactions", []))
        words = {name: text for name, text in self.label_words.items() if all_known and name in reactions}
        self._check_distinct(reactions, words)
        self.init_kwargs.update(reactions=list(reactions), short_names=short_names(reactions), label_words=words)

    def set_label_words(self, words: Mapping[str, str]) -> None:
        """Replaces `label_words`, for generation and training alike. With `{}`, every reaction goes by its label."""
        for name, text in words.items():
            if not isinstance(text, str) or not text.strip() or self.unk_token_id in self._word_ids(text):
                raise ValueError(
                    f"The words for {name!r} are {text!r}, but must be text that the vocabulary can spell."
                )
        resolved = {self.resolve_reaction(name): text.strip() for name, text in words.items()}
        self._check_distinct(self.reactions, resolved)
        self.init_kwargs["label_words"] = resolved

    def _check_distinct(self, reactions: Sequence[str], words: Mapping[str, str]) -> None:
        seen: dict[tuple[int, ...], str] = {}
        for reaction in reactions:
            ids = tuple(self._word_ids(words.get(reaction, reaction)))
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
        rows = [self.encode_context(messages) for messages in conversations]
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

    def encode_context(self, conversation: Conversation) -> Tokens:
        """The newest whole turns that fit the window. A last turn that is too long by itself keeps its end."""
        check_conversation(conversation)
        window = self.max_context_tokens
        kept = Tokens()
        for message in reversed(conversation):
            text = self._text_ids(message["content"].strip()[-window * MAX_TOKEN_CHARACTERS :])
            room = window - len(kept) - len(turn(self._markers, message["role"], []))
            if len(text) > room and kept:
                break
            kept = turn(self._markers, message["role"], text[-max(room, 1) :]) + kept
        return kept

    def encode_prompt(self, context: Tokens, reaction: object) -> Tokens:
        return prompt(self._markers, context, self._label_ids(self.resolve_reaction(reaction)))

    def encode_example(
        self, context: Tokens, reply: str, reaction: str | None = None, next_utterance: str = ""
    ) -> dict[str, list[int]]:
        """A whole line of the layout, with `labels` on the reply. Without a reaction it can only be scored."""
        label = [] if reaction is None else self._label_ids(self.resolve_reaction(reaction))
        tokens = prompt(self._markers, context, label)
        targets = [token for token in self._start_of(reply) if token < self.output_vocab_size]
        # A reply that is cut short gets no end token, or the model would learn to stop in mid-sentence.
        targets = [*targets, self._markers.reply_end][: self.max_reply_tokens]
        labels = [IGNORED] * len(tokens) + targets
        following = self._start_of(next_utterance) if next_utterance else []
        tokens.add(targets, REPLIER).add(following, REACTOR)
        is_emoji = reaction in self.init_kwargs["short_names"].values()
        if not (is_emoji and plain_name(str(reaction)) in plain_name(str(self.decode(following)))):
            tokens.add(label, LABEL)
        return {**vars(tokens), "labels": labels + [IGNORED] * (len(tokens) - len(labels))}

    def pad_examples(self, examples: Sequence[dict[str, list[int]]]) -> dict[str, torch.Tensor]:
        """One batch for the model, padded on the right."""
        width = max(len(example["input_ids"]) for example in examples)
        examples = [{**example, "attention_mask": [1] * len(example["input_ids"])} for example in examples]
        fillers = {"input_ids": self.pad_token_id, "token_type_ids": REPLIER, "attention_mask": 0, "labels": IGNORED}
        return {
            name: torch.tensor([example[name] + [filler] * (width - len(example[name])) for example in examples])
            for name, filler in fillers.items()
        }

    def _start_of(self, text: str) -> list[int]:
        return self._text_ids(text.strip()[: self.max_reply_tokens * MAX_TOKEN_CHARACTERS])[: self.max_reply_tokens]

    def _label_ids(self, reaction: str) -> list[int]:
        return self._word_ids(self.label_words.get(reaction, reaction))

    def _word_ids(self, words: str) -> list[int]:
        return self._text_ids(words if self._markers.text_prefix else f" {words}")

    def _text_ids(self, text: str) -> list[int]:
        # Lone surrogates, which JSON allows, cannot be encoded.
        valid = (self._markers.text_prefix + text).encode(errors="ignore").decode()
        return self(valid, add_special_tokens=False, split_special_tokens=True, verbose=False)["input_ids"]
