"""The `emotion-elicitation` pipeline: conversations in, ranked replies out."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from itertools import chain
from typing import Any

import torch
from torch.utils.data import Dataset
from transformers import Pipeline

from .batching import batched
from .decoding import decode
from .hardware import fastest_dtype, keep_freed_memory
from .hub import SharedPipeline
from .layout import Tokens
from .ranking import Candidate, read_replies, score_candidates
from .request import Request, make_request
from .tokenization_emoelicitor import as_conversation

# Sequences decoded together, unless batch_size is given. Memory depends on this, not on the size of the input.
ROWS = 64
# Conversations are read this many batches ahead and sorted by length, so that a batch holds little padding.
SORTED_BATCHES = 8
KEPT_BYTES = 2**28
POSITIVE_REACTIONS = ("happiness", "happy", "joy", ":blush:", ":slightly_smiling_face:", ":smile:")


class EmoElicitorPipeline(SharedPipeline, Pipeline):
    """Writes the reply that gets a reaction, and predicts the reaction to a reply.

    A string is a one-turn conversation, a list of role/content messages is one conversation, and a list of either is
    a batch. Any other iterable is a stream, and gives an iterator.
    """

    _load_tokenizer: Any = True
    _load_processor = _load_image_processor = _load_video_processor = _load_feature_extractor = False  # type: ignore
    model: Any
    tokenizer: Any

    def __init__(self, model: Any, tokenizer: Any = None, dtype: Any = None, **kwargs: Any) -> None:
        model.check_tokenizer(tokenizer)
        super().__init__(model.eval(), tokenizer, **kwargs)
        if self.device.type == "cpu":
            keep_freed_memory(KEPT_BYTES)
        self.compute_dtype = fastest_dtype(self.device) if dtype == "auto" else dtype or model.dtype

    @property
    def reactions(self) -> list[str]:
        return self.tokenizer.reactions

    @property
    def positive_reaction(self) -> str | None:
        """A reaction that is safe to aim at when none is given, if the checkpoint has one."""
        for name in POSITIVE_REACTIONS:
            with suppress(ValueError):
                return self.tokenizer.resolve_reaction(name)
        return None

    def __call__(self, inputs: Any, batch_size: int | None = None, **options: Any) -> Any:  # type: ignore[override]
        """For each conversation, `[{"reply", "reaction", "probability"}]`: reaction by reaction, best first.

        Args:
            reaction: The wanted reaction, or a list of them to get replies for each.
            num_replies: The most distinct replies to return for a reaction.
            num_candidates: How many replies to write for a reaction, and rank.
            guidance_scale: 1 is the model's own distribution; more favours what the label makes likelier.
            likelihood_weight: How much a candidate's likelihood counts, beside its chance of the reaction.
            fit_weight: How much its fit to the context counts.
            undertones: For a wanted reaction, how much the chances of others count: `{"surprise": {"fear": 0.25}}`.
            batch_size: How many conversations to decode together.
            options: Arguments of `generate`, and `latent_seed`.
        """
        request = make_request(self.model, self.tokenizer, **{**self._forward_params, **options})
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
        if self.model.reaction_head is None:
            raise ValueError("This checkpoint cannot predict reactions: it was trained with reaction_loss_weight=0.")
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
            for row in read_replies(self._frozen(), self.tokenizer, contexts, replies).probabilities
        ]
        return predictions[0] if one and isinstance(reply, str) else predictions

    def _sanitize_parameters(self, **options: Any) -> tuple[dict, dict, dict]:
        return {}, options, {}

    def preprocess(self, conversation: Any, **_: Any) -> Any:  # type: ignore[override]
        messages = as_conversation([conversation]) if isinstance(conversation, str) else conversation
        return self.tokenizer.encode_context([messages] if isinstance(messages, Mapping) else messages)

    def _contexts(self, conversations: Iterable[Any]) -> Iterator[Tokens]:
        for number, conversation in enumerate(conversations, start=1):
            try:
                yield self.preprocess(conversation)
            except ValueError as error:
                raise ValueError(f"Conversation {number}: {error}") from None

    def _frozen(self) -> Any:
        return (self.model.eval() if self.model.training else self.model).for_inference(self.compute_dtype)

    def _stream(self, contexts: Iterable[Tokens], request: Request, batch_size: int) -> Iterator[list[dict[str, Any]]]:
        for window in batched(contexts, batch_size * SORTED_BATCHES):
            results: dict[int, Any] = {}
            for batch in batched(sorted(range(len(window)), key=lambda index: len(window[index])), batch_size):
                candidates = self._forward([window[index] for index in batch], request=request)
                results.update(zip(batch, self.postprocess(candidates, request=request), strict=True))
            yield from (results[index] for index in range(len(window)))

    def _forward(self, contexts: Any, request: Request) -> Any:  # type: ignore[override]
        """For each context and reaction in turn, the distinct candidates."""
        model = self._frozen()
        jobs = [(context, reaction) for context in contexts for reaction in request.reactions]
        prompts = [self.tokenizer.encode_prompt(*job) for job in jobs]
        rows = batched((prompt for prompt in prompts for _ in range(request.num_candidates)), max(ROWS, len(contexts)))
        texts = chain.from_iterable(self._write(model, batch, request) for batch in rows)
        groups = [
            [Candidate(*job, text) for text in {text.casefold(): text for text in written}.values()]
            for job, written in zip(jobs, batched(texts, request.num_candidates), strict=True)
        ]
        if model.reaction_head is not None:
            score_candidates(model, self.tokenizer, list(chain.from_iterable(groups)), request)
        return groups

    def postprocess(self, groups: Any, request: Request) -> Any:  # type: ignore[override]
        best = [sorted(group, key=lambda c: -c.merit(request.weights))[: request.num_replies] for group in groups]
        return [
            [
                {"reply": c.reply, "reaction": c.reaction, "probability": c.probabilities.get(c.reaction)}
                for c in chain.from_iterable(part)
            ]
            for part in batched(best, len(request.reactions))
        ]

    @torch.inference_mode()
    def _write(self, model: Any, prompts: list[Tokens], request: Request) -> list[str]:
        inputs = self.tokenizer.pad([vars(prompt) for prompt in prompts], return_tensors="pt").to(self.device)
        loop = {} if request.standard_loop else {"custom_generate": decode, "label_guidance": request.guidance_scale}
        replies = model.generate(**inputs, **request.generation, **loop)[:, inputs["input_ids"].shape[1] :]
        return [text.strip() for text in self.tokenizer.batch_decode(replies.tolist(), skip_special_tokens=True)]


def _is_one_conversation(inputs: Any) -> bool:
    if isinstance(inputs, (list, tuple)):
        return not inputs or isinstance(inputs[0], Mapping)
    return isinstance(inputs, (str, bytes, Mapping)) or not isinstance(inputs, (Iterable, Dataset))
