"""The `emotion-elicitation` pipeline: conversations in, ranked replies out."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from itertools import chain, islice
from typing import Any

import torch
from transformers import Pipeline

from .decoding import decode
from .frozen import frozen_copy
from .hardware import fastest_dtype
from .layout import Tokens
from .tokenization_emoelicitor import as_conversation

MAX_CANDIDATES = 256
MAX_NEW_TOKENS = 512
# Sequences decoded together, unless batch_size is given. Memory depends on this, not on the size of the input.
ROWS = 64
# Conversations are read this many batches ahead and sorted by length, so that a batch holds little padding.
SORTED_BATCHES = 8


@dataclass
class Request:
    reactions: list[str]
    num_replies: int
    num_candidates: int
    guidance_scale: float
    generation: dict[str, Any] = field(default_factory=dict)


class EmoElicitorPipeline(Pipeline):
    """Writes the reply that gets a reaction, and predicts the reaction to a reply.

    A string is a one-turn conversation, a list of role/content messages is one conversation, and a list of either is
    a batch. Any other iterable is a stream, and gives an iterator.
    """

    _load_tokenizer = True
    _load_processor = _load_image_processor = _load_video_processor = _load_feature_extractor = False
    model: Any
    tokenizer: Any

    def __init__(self, model: Any, tokenizer: Any = None, dtype: Any = None, **kwargs: Any) -> None:
        model.check_tokenizer(tokenizer)
        super().__init__(model.eval(), tokenizer, **kwargs)
        self.compute_dtype = fastest_dtype(self.device) if dtype == "auto" else dtype or model.dtype

    @property
    def reactions(self) -> list[str]:
        return self.tokenizer.reactions

    def __call__(self, inputs: Any, batch_size: int | None = None, **options: Any) -> Any:  # type: ignore[override]
        """For each conversation, `[{"reply", "reaction", "probability"}]`: reaction by reaction, best first.

        Args:
            reaction: The wanted reaction, or a list of them to get replies for each.
            num_replies: The most distinct replies to return for a reaction.
            num_candidates: How many replies to write for a reaction, and rank by the reaction head.
            guidance_scale: 1 is the model's own distribution; more favours what the label makes likelier.
            batch_size: How many conversations to decode together.
            options: Arguments of `generate`, and `latent_seed`.
        """
        request = self._request(**{**self._forward_params, **options})
        rows = len(request.reactions) * request.num_candidates
        size = batch_size or self._batch_size or max(1, ROWS // rows)
        if _is_one_conversation(inputs):
            return next(self._stream([self.preprocess(inputs)], request, size))
        if isinstance(inputs, (list, tuple)):
            for _ in self._contexts(inputs):  # so that a bad one is found before any work is done
                pass
            return list(self._stream(self._contexts(inputs), request, size))
        return self._stream(self._contexts(inputs), request, size)

    def predict(self, inputs: Any, reply: str | list[str]) -> Any:  # type: ignore[override]
        """`[{"label", "score"}]` for every reaction, likeliest first. Lists give one such list for each reply."""
        one = _is_one_conversation(inputs)
        contexts = [self.preprocess(inputs)] if one else list(self._contexts(inputs))
        replies = list(reply) if isinstance(reply, (list, tuple)) else [reply] * len(contexts)
        contexts = contexts * len(replies) if one else contexts
        if len(contexts) != len(replies):
            raise ValueError(f"There are {len(contexts)} conversations, but {len(replies)} replies.")
        if not replies or not all(isinstance(text, str) and text.strip() for text in replies):
            raise ValueError("A reply to score is empty or not text.")
        predictions = [
            [{"label": self.reactions[index], "score": row[index].item()} for index in row.argsort(descending=True)]
            for row in self._probabilities(self._frozen(), contexts, replies)
        ]
        return predictions[0] if one and isinstance(reply, str) else predictions

    def _sanitize_parameters(self, **options: Any) -> tuple[dict, dict, dict]:
        return {}, options, {}

    def _request(
        self,
        reaction: Any = None,
        num_replies: int = 1,
        num_candidates: int | None = None,
        guidance_scale: float = 1.0,
        **generation: Any,
    ) -> Request:
        if reaction is None or (isinstance(reaction, (list, tuple)) and not reaction):
            raise ValueError(f"Say which reaction the reply should get: {', '.join(self.reactions)}.")
        names = reaction if isinstance(reaction, (list, tuple)) else [reaction]
        num_candidates = num_replies if num_candidates is None else num_candidates
        if not 1 <= num_replies <= num_candidates <= MAX_CANDIDATES:
            raise ValueError(
                f"num_replies ({num_replies}) must be at least 1 and at most num_candidates ({num_candidates}), "
                f"which must be at most {MAX_CANDIDATES}."
            )
        if num_candidates > num_replies and self.model.reaction_head is None:
            raise ValueError("This checkpoint cannot rank candidates: it was trained with reaction_loss_weight=0.")
        if not 0 <= guidance_scale <= 100:
            raise ValueError(f"guidance_scale is {guidance_scale}, but must be between 0 and 100.")
        if guidance_scale != 1 and not self.model.config.label_dropout:
            raise ValueError("This checkpoint cannot be guided: it was trained with label_dropout=0.")
        if guidance_scale != 1 and _needs_standard_loop(generation):
            raise ValueError("Beam search and streamers need guidance_scale=1.")
        if max(generation.get("max_new_tokens") or 0, generation.get("max_length") or 0) > MAX_NEW_TOKENS:
            raise ValueError(f"max_new_tokens and max_length can be at most {MAX_NEW_TOKENS}.")
        if "num_return_sequences" in generation:
            raise ValueError("Use num_replies instead of num_return_sequences.")
        if num_candidates > 1 and not generation.setdefault("do_sample", True):
            raise ValueError("Several candidates or replies need do_sample=True, or they would all be the same.")
        reactions = [self.tokenizer.resolve_reaction(name) for name in names]
        return Request(reactions, num_replies, num_candidates, guidance_scale, generation)

    def preprocess(self, conversation: Any, **_: Any) -> Any:
        messages = as_conversation([conversation]) if isinstance(conversation, str) else conversation
        return self.tokenizer.encode_context([messages] if isinstance(messages, Mapping) else messages)

    def _contexts(self, conversations: Iterable[Any]) -> Iterator[Tokens]:
        for number, conversation in enumerate(conversations, start=1):
            try:
                yield self.preprocess(conversation)
            except ValueError as error:
                raise ValueError(f"Conversation {number}: {error}") from None

    def _frozen(self) -> Any:
        return frozen_copy(self.model.eval() if self.model.training else self.model, self.compute_dtype)

    def _stream(self, contexts: Iterable[Tokens], request: Request, batch_size: int) -> Iterator[list[dict[str, Any]]]:
        for window in _batched(contexts, batch_size * SORTED_BATCHES):
            results = {}
            for batch in _batched(sorted(range(len(window)), key=lambda index: len(window[index])), batch_size):
                candidates = self._forward([window[index] for index in batch], request=request)
                results.update(zip(batch, self.postprocess(candidates, request=request), strict=True))
            yield from (results[index] for index in range(len(window)))

    def _forward(self, contexts: Any, request: Request) -> Any:  # type: ignore[override]
        """For each context and reaction in turn, the distinct candidates."""
        model = self._frozen()
        jobs = [(context, reaction) for context in contexts for reaction in request.reactions]
        prompts = [self.tokenizer.encode_prompt(*job) for job in jobs]
        rows = [prompt for prompt in prompts for _ in range(request.num_candidates)]
        texts = chain.from_iterable(
            self._write(model, batch, request) for batch in _batched(rows, max(ROWS, len(contexts)))
        )
        groups = [
            [{"reply": text, "reaction": reaction, "probability": None} for text in dict.fromkeys(written)]
            for (_, reaction), written in zip(jobs, _batched(texts, request.num_candidates), strict=True)
        ]
        if model.reaction_head is not None:
            flat = [(context, item) for (context, _), group in zip(jobs, groups, strict=True) for item in group]
            scores = self._probabilities(model, [context for context, _ in flat], [item["reply"] for _, item in flat])
            for (_, item), row in zip(flat, scores, strict=True):
                item["probability"] = row[self.reactions.index(item["reaction"])].item()
        return groups

    def postprocess(self, groups: Any, request: Request) -> Any:  # type: ignore[override]
        best = [sorted(group, key=lambda item: -(item["probability"] or 0))[: request.num_replies] for group in groups]
        return [list(chain.from_iterable(part)) for part in _batched(best, len(request.reactions))]

    @torch.inference_mode()
    def _write(self, model: Any, prompts: list[Tokens], request: Request) -> list[str]:
        inputs = self.tokenizer.pad([vars(prompt) for prompt in prompts], return_tensors="pt").to(self.device)
        loop = {"custom_generate": decode, "label_guidance": request.guidance_scale}
        options = {**request.generation, **({} if _needs_standard_loop(request.generation) else loop)}
        replies = model.generate(**inputs, **options)[:, inputs["input_ids"].shape[1] :]
        return [text.strip() for text in self.tokenizer.batch_decode(replies.tolist(), skip_special_tokens=True)]

    @torch.inference_mode()
    def _probabilities(self, model: Any, contexts: list[Tokens], replies: list[str]) -> torch.Tensor:
        examples = (self.tokenizer.encode_example(*pair) for pair in zip(contexts, replies, strict=True))
        batches = (self.tokenizer.pad_examples(batch) for batch in _batched(examples, ROWS))
        logits = [model.reaction_logits(**self.ensure_tensor_on_device(**batch)) for batch in batches]
        return torch.cat(logits).softmax(-1).cpu()


def _is_one_conversation(inputs: Any) -> bool:
    if isinstance(inputs, (list, tuple)):
        return not inputs or isinstance(inputs[0], Mapping)
    return isinstance(inputs, (str, bytes, Mapping)) or not isinstance(inputs, Iterable)


def _needs_standard_loop(generation: dict[str, Any]) -> bool:
    return generation.get("num_beams", 1) > 1 or "streamer" in generation


def _batched(items: Iterable[Any], size: int) -> Iterator[list[Any]]:
    remaining = iter(items)
    while batch := list(islice(remaining, size)):
        yield batch
