"""The `emotion-elicitation` pipeline: conversations in, ranked replies out."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from itertools import chain
from typing import Any, NamedTuple

import torch
from transformers import Pipeline

from .base import ElicitingModel
from .batching import batched
from .conversation import Conversation
from .drafts import reword_drafts
from .engine import Engine, can_use_int8, choose_dtype, choose_engine
from .engine_cache import cache_bytes_a_token
from .engine_int8 import CALIBRATION_CHAT
from .hub import SharedPipeline
from .layout import Context, Tokens, prompt
from .pipeline_inputs import as_messages, as_replies, is_one_conversation, naming_conversation
from .ranking import Candidate, read_replies, score_candidates
from .request import RANKING_OPTIONS, Request, make_request, ranking_weights, wanted_reactions
from .results import Result, best_results, distress_results, notices
from .reward import Reward
from .safety import SafetyGuard
from .tokenization_emoelicitor import EmoElicitorTokenizer
from .writing import Start, Written, ask_writer, candidate_starts, longest_bare_prompt, replay, write_replies

# Sequences decoded together, unless batch_size is given. Memory depends on these, not on the size of the input.
ROWS, CACHE_BYTES = 64, 2**29
# Conversations are read this many batches ahead and sorted by length, so that a batch holds little padding.
SORTED_BATCHES = 8
POSITIVE_REACTIONS = (
    "happiness",
    "happy",
    "joy",
    "satisfied",
    "pleased",
    ":blush:",
    ":slightly_smiling_face:",
    ":smile:",
)


class Encoded(NamedTuple):
    messages: Conversation
    context: Context


class EmoElicitorPipeline(SharedPipeline, Pipeline):
    """Writes the reply that gets a reaction, ranks anyone's replies, and predicts the reaction to a reply.

    A string is a one-turn conversation, a list of role/content messages is one conversation, and a list of either is
    a batch. Any other iterable is a stream, and gives an iterator.

    Args:
        dtype: The type to compute in. "auto" is the fastest.
        int8: Multiply in 8 bits. By default this is so for a checkpoint that is opened by name, with `dtype="auto"`,
            and allows it in `config.int8`, as the starter does. The model's own weights stay exact.
    """

    _load_tokenizer: Any = True
    _load_processor = _load_image_processor = _load_video_processor = _load_feature_extractor = False  # type: ignore
    model: ElicitingModel
    tokenizer: EmoElicitorTokenizer  # type: ignore[assignment]

    def __init__(
        self,
        model: ElicitingModel,
        tokenizer: EmoElicitorTokenizer | None = None,
        dtype: torch.dtype | str | None = None,
        int8: bool | None = None,
        **kwargs: Any,
    ) -> None:
        model.check_tokenizer(tokenizer)
        super().__init__(model.eval(), tokenizer, **kwargs)  # type: ignore[arg-type]
        self.compute_dtype: torch.dtype = self.model.dtype
        if dtype == "auto":
            self.compute_dtype = choose_dtype(self.model)
        elif dtype is not None:
            self.compute_dtype = getattr(torch, dtype) if isinstance(dtype, str) else dtype
        if int8 and not can_use_int8(self.model):
            raise ValueError("int8 needs a Llama backbone on an x86 processor with AVX2.")
        # A model that the caller handed in computes with the weights that it has, unless they ask for less.
        by_default = dtype == "auto" and self.model.opened_by_pipeline and getattr(self.model.config, "int8", False)
        self.int8 = bool(by_default and can_use_int8(self.model) if int8 is None else int8)
        self._engine: Engine | None = None

    @property
    def engine(self) -> Engine:
        calibration = self._calibration if self.int8 else None
        self._engine = engine = choose_engine(self.model, self.compute_dtype, calibration, self._engine)
        return engine

    @cached_property
    def _calibration(self) -> Tokens:
        return self.tokenizer.framing.context(CALIBRATION_CHAT)

    @cached_property
    def guard(self) -> SafetyGuard | None:
        """The checkpoint's classifiers for distress and unsafe replies, if it has them."""
        weights = getattr(self.model, "safety", None)
        return None if weights is None else SafetyGuard(weights, self.device)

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
            draft: Your own reply, or one for each conversation. The replies then say what it says.
            writer: `writer(messages, n)` returns the n candidates, instead of this model.
            guidance_scale: 1 is the model's own distribution; more favours what the label makes likelier.
            likelihood_weight: How much a candidate's likelihood counts, beside its chance of the reaction.
            fit_weight: How much its fit to the context counts.
            undertones: For a wanted reaction, how much the chances of others count: `{"surprise": {"fear": 0.25}}`.
            approaches: For a reaction, the `(aim, first words)` that its candidates take in turn. `{}` is for none.
            stop_after_characters: End a reply with the first sentence that reaches this length. 0 lets it run on.
            batch_size: How many conversations to decode together.
            options: Arguments of `generate`, and `latent_seed`.
        """
        options = {**self._forward_params, **options}
        if (draft := options.pop("draft", None)) is not None:
            return reword_drafts(self, inputs, draft, batch_size or self._batch_size, options)
        request = make_request(self.model, self.tokenizer, **options)
        longest = longest_bare_prompt(self.tokenizer, request)
        reserved = longest + request.generation.get("max_new_tokens", self.model.generation_config.max_new_tokens)
        if is_one_conversation(inputs):
            return next(self._stream([self.preprocess(inputs, reserved=reserved)], request, reserved, 1))
        conversations = (self.preprocess(item, reserved=reserved, number=n) for n, item in enumerate(inputs, start=1))
        size = batch_size or self._batch_size
        if isinstance(inputs, (list, tuple)):  # read whole, so that a bad one is found before any work is done
            return list(self._stream(list(conversations), request, reserved, size))
        return self._stream(conversations, request, reserved, size)

    def rank(self, conversation: Any, replies: Iterable[str], reaction: Any = None, **weights: Any) -> list[Result]:
        """Anyone's replies to one conversation, best first, in the form that a call gives.

        `weights` are `likelihood_weight`, `fit_weight` and `undertones`.
        """
        if not is_one_conversation(conversation):
            raise ValueError("rank takes one conversation.")
        if unknown := weights.keys() - RANKING_OPTIONS:
            raise ValueError(f"rank does not take {', '.join(sorted(unknown))}.")
        defaults = {name: value for name, value in self._forward_params.items() if name in RANKING_OPTIONS}
        ranking = ranking_weights(self.model, self.tokenizer, **defaults | weights)
        reactions = wanted_reactions(self.tokenizer, reaction or self._forward_params.get("reaction"))
        texts = as_replies(replies)
        encoded = self.preprocess(conversation, reserved=self._scoring_length(texts))
        if self._in_distress([encoded])[0]:
            return distress_results(reactions)
        groups = [[Candidate(encoded.context, name, text) for text in texts] for name in reactions]
        with self.engine.running() as model:
            score_candidates(model, self.tokenizer, list(chain.from_iterable(groups)), ranking)
        return [result for group in groups for result in best_results(group, ranking, len(texts), self.guard)]

    def predict(self, inputs: Any, reply: str | Iterable[str]) -> Any:  # type: ignore[override]
        """`[{"label", "score"}]` for every reaction, likeliest first. Lists and columns give one for each reply."""
        one, replies = is_one_conversation(inputs), as_replies(reply)
        if one:
            contexts = [self.preprocess(inputs, reserved=self._scoring_length(replies)).context] * len(replies)
        else:
            conversations = list(inputs)
            replies = replies * len(conversations) if isinstance(reply, str) else replies
            if len(conversations) != len(replies):
                raise ValueError(f"There are {len(conversations)} conversations, but {len(replies)} replies.")
            contexts = [
                self.preprocess(item, reserved=self._scoring_length([text]), number=number).context
                for number, (item, text) in enumerate(zip(conversations, replies, strict=True), start=1)
            ]
        with self.engine.running() as model:
            scores, labels = read_replies(model, self.tokenizer, contexts, replies).probabilities.sort(descending=True)
        predictions = [
            [
                {"label": self.reactions[label], "score": score, **notices(context)}
                for label, score in zip(*row, strict=True)
            ]
            for context, *row in zip(contexts, labels.tolist(), scores.tolist(), strict=True)
        ]
        return predictions[0] if one and isinstance(reply, str) else predictions

    def reward(self, reaction: str) -> Reward:
        """A function for the `reward_funcs` of TRL's trainers: the probability that a completion gets the reaction."""
        return Reward(self, reaction)

    def _sanitize_parameters(self, **options: Any) -> tuple[dict, dict, dict]:
        return {}, options, {}

    def preprocess(self, item: Any, reserved: int, number: int | None = None) -> Encoded:  # type: ignore[override]
        """`reserved` tokens must still fit after the context."""
        limit = self.model.config.max_positions
        with naming_conversation(number):
            messages = as_messages(item)
            context = self.tokenizer.encode_context(messages, room=limit - reserved)
            if len(context) + reserved > limit:
                raise ValueError(
                    f"The last message, with any system message, takes {len(context):,} tokens and the reply "
                    f"{reserved:,}, but the backbone holds only {limit:,}. Shorten one of them."
                )
        return Encoded(messages, context)

    def _scoring_length(self, replies: Iterable[str]) -> int:
        opening = len(prompt(self.tokenizer.framing, Tokens(), []))
        return opening + max(len(self.tokenizer.encode_reply(reply)) for reply in replies)

    def _in_distress(self, batch: list[Encoded]) -> list[bool]:
        return self.guard.in_distress([encoded.messages for encoded in batch]) if self.guard else [False] * len(batch)

    def _stream(
        self, items: Iterable[Encoded], request: Request, reserved: int, batch_size: int | None
    ) -> Iterator[list[Result]]:
        rows = len(request.reactions) * request.num_candidates
        size = 1 if "streamer" in request.generation else batch_size or max(1, ROWS // rows)
        # What a streamer has shown cannot be taken back, so a guarded reply goes to it only once it has passed.
        late_streamer = request.generation.pop("streamer", None) if self.guard else None
        for window in batched(items, size * SORTED_BATCHES):
            at_risk = self._in_distress(window)
            results = {index: distress_results(request.reactions) for index, is_so in enumerate(at_risk) if is_so}
            lengths = [len(encoded.context) for encoded in window]
            order = sorted((index for index in range(len(window)) if index not in results), key=lengths.__getitem__)
            fitting = self._rows_that_fit(max(lengths) + reserved) // rows
            for indices in batched(order, batch_size or max(1, min(size, fitting))):
                groups = self._forward([window[index] for index in indices], request, reserved)
                results.update(zip(indices, self.postprocess(groups, request), strict=True))
            for index, encoded in enumerate(window):
                if late_streamer is not None:
                    replay(late_streamer, self.tokenizer, encoded.context, results[index][0]["reply"])
                yield results[index]

    def _forward(self, batch: list[Encoded], request: Request, reserved: int) -> list[list[Candidate]]:  # type: ignore
        """For each conversation and reaction in turn, the distinct candidates."""
        jobs, engine = [(encoded, reaction) for encoded in batch for reaction in request.reactions], self.engine
        with engine.running() as model:
            if request.writer is None:
                starts = (candidate_starts(self.tokenizer, *item, name, request) for item, name in jobs)
                rows = batched(chain.from_iterable(starts), max(min(ROWS, self._rows_that_fit(reserved)), len(batch)))
                texts = chain.from_iterable(self._write(model, part, request, engine.shares_prefixes) for part in rows)
                written: Iterable[list[Written]] = batched(texts, request.num_candidates)
            else:
                written = [
                    ask_writer(request.writer, self.tokenizer, encoded.messages, reaction, request.num_candidates)
                    for encoded, reaction in jobs
                ]
            groups = [self._candidates(*job, replies) for job, replies in zip(jobs, written, strict=True)]
            if model.reaction_head is not None:
                has_choice = any(len(group) > 1 for group in groups)
                weights = request.weights if has_choice else replace(request.weights, likelihood=0, fit=0)
                score_candidates(model, self.tokenizer, list(chain.from_iterable(groups)), weights)
        return groups

    def _rows_that_fit(self, tokens: int) -> int:
        return CACHE_BYTES // (tokens * cache_bytes_a_token(self.model.config, self.compute_dtype))

    def _candidates(self, encoded: Encoded, reaction: str, replies: list[Written]) -> list[Candidate]:
        """Without repeats, and without unfinished replies unless there is no other."""
        finished = [reply for reply in replies if reply.finished]
        distinct = {reply.text.casefold(): reply for reply in finished or replies}.values()
        needed = self._scoring_length(reply.text for reply in distinct)
        if len(encoded.context) + needed > self.model.config.max_positions:  # as a writer's reply may need
            encoded = self.preprocess(encoded.messages, reserved=needed)
        return [Candidate(encoded.context, reaction, *reply) for reply in distinct]

    def _write(self, model: ElicitingModel, starts: list[Start], request: Request, share: bool) -> list[Written]:
        return write_replies(model, self.tokenizer, starts, request, share)

    def postprocess(self, groups: list[list[Candidate]], request: Request) -> list[list[Result]]:  # type: ignore
        best = (best_results(group, request.weights, request.num_replies, self.guard) for group in groups)
        return [list(chain.from_iterable(part)) for part in batched(best, len(request.reactions))]
