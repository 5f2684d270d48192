"""How good a candidate reply is, by the model's own label-free reading of it."""

import math
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import TYPE_CHECKING, cast

import torch
from torch import Tensor
from torch.nn import functional as F

from .base import ElicitingModel
from .branches import Sections
from .conversation import as_conversation
from .engine_reading import read_texts
from .heads import pool
from .layout import IGNORED, Context, Tokens
from .request import RankingWeights
from .tokenization_emoelicitor import EmoElicitorTokenizer

if TYPE_CHECKING:
    from .modeling_emoelicitor import EmoElicitorModel

BATCH_SIZE = 64
BATCH_TOKENS = 16_384  # with padding, and counting a shared context for each of its replies
BLANK_CONTEXT = "..."

Example = dict[str, list[int]]


@dataclass
class Candidate:
    context: Context
    reaction: str
    reply: str
    finished: bool = True  # a reply that ran out of tokens is not
    probabilities: dict[str, float] = field(default_factory=dict)  # of every reaction; none without a head
    quality: float = 0.0  # the summed log-probabilities of the quality head, if there is one
    likelihood: float = 0.0  # log p(reply | context), for each token
    fit: float = 0.0  # how far that exceeds the same after a blank context; near zero for a stock phrase

    def merit(self, weights: RankingWeights) -> float:
        if not self.reply:
            return -math.inf
        counted = [(self.reaction, 1.0), *weights.undertones.get(self.reaction, {}).items()]
        steering = sum(w * math.log(self.probabilities.get(name, 1) or sys.float_info.min) for name, w in counted)
        return steering + self.quality + weights.likelihood * self.likelihood + weights.fit * self.fit


@dataclass
class Reading:
    probabilities: Tensor  # (replies, reactions)
    quality: Tensor  # (replies,)
    likelihood: Tensor  # (replies,)


def _batches(examples: Iterable[Example]) -> Iterator[list[Example]]:
    batch: list[Example] = []
    for example in examples:
        width = max(len(row["input_ids"]) for row in [*batch, example])
        if batch and (len(batch) == BATCH_SIZE or width * (len(batch) + 1) > BATCH_TOKENS):
            yield batch
            batch = []
        batch.append(example)
    yield batch


def _read_as_tree(model: ElicitingModel, examples: list[Example], opening: int, depth: int | None) -> Tensor:
    """What `read_without_label` gives, from an engine's view that keeps `prefixes`."""
    texts = [list(zip(row["input_ids"], row["token_type_ids"], strict=True))[:-1] for row in examples]
    prompts = [row["labels"].count(IGNORED) for row in examples]
    reads = read_texts(model, texts, [length - opening for length in prompts], depth)
    states = {read.number: read.states[read.slots[prompts[read.number] - 1 :]] for read in reads}
    return torch.cat([states[number] for number in range(len(texts))])


@torch.inference_mode()
def read_replies(
    model: ElicitingModel,
    tokenizer: EmoElicitorTokenizer,
    contexts: Sequence[Tokens],
    replies: Sequence[str],
    with_likelihood: bool = False,
) -> Reading:
    """Each reply is read whole. Neighbouring replies to the same context share its computation."""
    model, head = cast("EmoElicitorModel", model), model.reaction_head  # no baseline has such a head
    if head is None:
        raise ValueError("This checkpoint cannot predict reactions: it was trained with reaction_loss_weight=0.")
    probabilities, qualities, likelihoods = [], [], [torch.empty(0)]
    opening = len(tokenizer.framing.opening)
    for examples in _batches(tokenizer.encode_example(*pair) for pair in zip(contexts, replies, strict=True)):
        batch = tokenizer.pad_examples(examples)
        ids, types, present, labels = (values.to(model.device) for values in batch.values())
        sections = Sections(types, present.bool(), labels)
        read: Callable[[int | None], Tensor] = partial(model.read_without_label, ids, types, sections)
        if hasattr(model, "prefixes"):
            read = partial(_read_as_tree, model, examples, opening)
        states = read(model.config.reaction_layer)
        lengths = sections.reply.sum(-1)
        pooled = pool(states, lengths)
        probabilities.append(head(pooled).softmax(-1).cpu())
        log_odds = pooled[:, :0] if model.quality_head is None else model.quality_head(pooled)
        qualities.append(F.logsigmoid(log_odds).sum(-1).cpu())
        if with_likelihood:
            if model.config.reaction_layer is not None:
                states = read(None)
            reply = torch.repeat_interleave(lengths)
            scores = model.prior_logits(states, sections.start_states(states)).log_softmax(-1, dtype=torch.float32)
            per_token = scores.take_along_dim(ids[sections.reply][:, None], 1)[:, 0]
            likelihoods.append((per_token.new_zeros(len(lengths)).index_add(0, reply, per_token) / lengths).cpu())
    return Reading(torch.cat(probabilities), torch.cat(qualities), torch.cat(likelihoods))


def score_candidates(
    model: ElicitingModel, tokenizer: EmoElicitorTokenizer, candidates: Sequence[Candidate], weights: RankingWeights
) -> None:
    """Fills in what the ranking needs, and no more."""
    contexts, replies = [c.context for c in candidates], [c.reply for c in candidates]
    ranking = bool(weights.likelihood or weights.fit)
    reading = read_replies(model, tokenizer, contexts, replies, with_likelihood=ranking)
    out_of_context = reading
    if ranking and weights.fit:
        blanks = [tokenizer.encode_context(as_conversation([BLANK_CONTEXT]))] * len(replies)
        out_of_context = read_replies(model, tokenizer, blanks, replies, with_likelihood=True)
    for index, candidate in enumerate(candidates):
        candidate.probabilities = dict(zip(tokenizer.reactions, reading.probabilities[index].tolist(), strict=True))
        candidate.quality = reading.quality[index].item()
        if ranking:
            candidate.likelihood = reading.likelihood[index].item()
            candidate.fit = candidate.likelihood - out_of_context.likelihood[index].item()
