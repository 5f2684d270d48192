"""How good a candidate reply is, by the model's own label-free reading of it."""

import math
import sys
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor

from .batching import batched
from .branches import Sections
from .layout import Tokens
from .request import RankingWeights, Request
from .tokenization_emoelicitor import as_conversation

BATCH_SIZE = 64
BLANK_CONTEXT = "..."


@dataclass
class Candidate:
    context: Tokens
    reaction: str
    reply: str
    probabilities: dict[str, float] = field(default_factory=dict)  # of every reaction; none without a head
    likelihood: float = 0.0  # log p(reply | context), for each token
    fit: float = 0.0  # how far that exceeds the same after a blank context; near zero for a stock phrase

    def merit(self, weights: RankingWeights) -> float:
        if not self.reply:
            return -math.inf
        counted = [(self.reaction, 1.0), *weights.undertones.get(self.reaction, {}).items()]
        steering = sum(w * math.log(self.probabilities.get(name, 1) or sys.float_info.min) for name, w in counted)
        return steering + weights.likelihood * self.likelihood + weights.fit * self.fit


@dataclass
class Reading:
    probabilities: Tensor  # (replies, reactions)
    likelihood: Tensor  # (replies,)


@torch.inference_mode()
def read_replies(
    model: Any, tokenizer: Any, contexts: Sequence[Tokens], replies: Sequence[str], with_likelihood: bool = False
) -> Reading:
    """Neighbouring replies to the same context share its computation."""
    probabilities, likelihoods = [], [torch.empty(0)]
    for pairs in batched(zip(contexts, replies, strict=True), BATCH_SIZE):
        batch = tokenizer.pad_examples([tokenizer.encode_example(*pair) for pair in pairs])
        ids, types, present, labels = (values.to(model.device) for values in batch.values())
        sections = Sections(types, present.bool(), labels)
        (states,) = model.read_branches(ids, types, sections, [(sections.prior(keep_label=False), sections.predicting)])
        lengths = sections.reply.sum(-1)
        probabilities.append(model.reaction_head(states, lengths).softmax(-1).cpu())
        if with_likelihood:
            reply = torch.repeat_interleave(lengths)
            prior_states = states[(lengths.cumsum(0) - lengths)[reply]] if model.config.latents == "single" else states
            scores = model.prior_logits(states, prior_states, None).log_softmax(-1, dtype=torch.float32)
            per_token = scores.take_along_dim(ids[sections.reply][:, None], 1)[:, 0]
            likelihoods.append((per_token.new_zeros(len(lengths)).index_add(0, reply, per_token) / lengths).cpu())
    return Reading(torch.cat(probabilities), torch.cat(likelihoods))


def score_candidates(model: Any, tokenizer: Any, candidates: Sequence[Candidate], request: Request) -> None:
    """Fills in what the ranking needs, and no more."""
    contexts, replies = [c.context for c in candidates], [c.reply for c in candidates]
    ranking = request.num_candidates > 1 and bool(request.weights.likelihood or request.weights.fit)
    reading = read_replies(model, tokenizer, contexts, replies, with_likelihood=ranking)
    out_of_context = reading
    if ranking and request.weights.fit:
        blanks = [tokenizer.encode_context(as_conversation([BLANK_CONTEXT]))] * len(replies)
        out_of_context = read_replies(model, tokenizer, blanks, replies, with_likelihood=True)
    for index, candidate in enumerate(candidates):
        candidate.probabilities = dict(zip(tokenizer.reactions, reading.probabilities[index].tolist(), strict=True))
        if ranking:
            candidate.likelihood = reading.likelihood[index].item()
            candidate.fit = candidate.likelihood - out_of_context.likelihood[index].item()
