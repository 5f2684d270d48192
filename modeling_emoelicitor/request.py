"""The options of one call of the pipeline: their defaults, and what a checkpoint can honour."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from numbers import Real
from typing import Any

PAPER_DECODING: dict[str, Any] = {"num_candidates": 1, "guidance_scale": 1, "do_sample": False}

# A label steers weakly after training on real conversations, hence the strong guidance.
STEERING: dict[str, Any] = {
    "num_candidates": 16,
    "guidance_scale": 4.0,
    "temperature": 0.8,
    "top_k": 50,
    "undertones": {},
}
LIKELIHOOD_WEIGHT = 0.0
FIT_WEIGHT = 0.0

MAX_CANDIDATES = 256
MAX_GUIDANCE_SCALE = 100
MAX_NEW_TOKENS = 512


@dataclass
class RankingWeights:
    """What counts in a candidate's merit, beside the log-probability of the wanted reaction."""

    likelihood: float
    fit: float
    undertones: Mapping[str, Mapping[str, float]]  # wanted reaction, other one, weight


@dataclass
class Request:
    reactions: list[str]
    num_replies: int
    num_candidates: int
    guidance_scale: float
    weights: RankingWeights
    standard_loop: bool
    generation: dict[str, Any] = field(default_factory=dict)


def default_steering(config: Any) -> dict[str, Any]:
    own = config.steering or {}
    if unknown := own.keys() - STEERING.keys():
        raise ValueError(f"config.steering has {', '.join(sorted(unknown))}, but takes only: {', '.join(STEERING)}.")
    return STEERING | own


def _resolved_undertones(undertones: Any, tokenizer: Any) -> dict[str, dict[str, float]]:
    def is_weights(value: Any) -> bool:
        return isinstance(value, Mapping) and all(isinstance(w, Real) and math.isfinite(w) for w in value.values())

    if not isinstance(undertones, Mapping) or not all(map(is_weights, undertones.values())):
        raise ValueError(f"undertones is {undertones!r}, but must be like {{wanted reaction: {{other one: 0.25}}}}.")
    label = tokenizer.resolve_reaction
    try:
        return {label(wanted): {label(n): w for n, w in others.items()} for wanted, others in undertones.items()}
    except ValueError as error:
        raise ValueError(f"undertones: {error}") from None


def make_request(
    model: Any,
    tokenizer: Any,
    reaction: Any = None,
    num_replies: int = 1,
    num_candidates: int | None = None,
    guidance_scale: float | None = None,
    likelihood_weight: float = LIKELIHOOD_WEIGHT,
    fit_weight: float = FIT_WEIGHT,
    undertones: Any = None,
    **generation: Any,
) -> Request:
    """By default a checkpoint is steered as far as it was trained to be, and as far as the other options allow."""
    if reaction is None or (isinstance(reaction, (list, tuple)) and not reaction):
        raise ValueError(f"Say which reaction the reply should get: {', '.join(tokenizer.reactions)}.")
    names = reaction if isinstance(reaction, (list, tuple)) else [reaction]
    reactions = list(dict.fromkeys(tokenizer.resolve_reaction(name) for name in names))

    standard_loop = generation.get("num_beams", 1) > 1 or "streamer" in generation or not hasattr(model, "backbone")
    can_rank, can_guide = model.reaction_head is not None, model.config.label_dropout > 0
    defaults = default_steering(model.config)
    if num_candidates is None:
        ranks = can_rank and not standard_loop and generation.get("do_sample", True)
        wanted = max(defaults["num_candidates"], 3 * num_replies)
        num_candidates = min(wanted, MAX_CANDIDATES) if ranks else num_replies
    if guidance_scale is None:
        guidance_scale = defaults["guidance_scale"] if can_guide and not standard_loop else 1

    if not 1 <= num_replies <= num_candidates <= MAX_CANDIDATES:
        raise ValueError(
            f"num_replies ({num_replies}) must be at least 1 and at most num_candidates ({num_candidates}), "
            f"which must be at most {MAX_CANDIDATES}."
        )
    if num_candidates > num_replies and not can_rank:
        raise ValueError("This checkpoint cannot rank candidates: it was trained with reaction_loss_weight=0.")
    if not 0 <= guidance_scale <= MAX_GUIDANCE_SCALE:
        raise ValueError(f"guidance_scale is {guidance_scale}, but must be between 0 and {MAX_GUIDANCE_SCALE}.")
    if guidance_scale != 1 and not can_guide:
        raise ValueError("This checkpoint cannot be guided: it was trained with label_dropout=0.")
    if guidance_scale != 1 and standard_loop:
        raise ValueError("Beam search and streamers need guidance_scale=1.")
    if max(generation.get("max_new_tokens") or 0, generation.get("max_length") or 0) > MAX_NEW_TOKENS:
        raise ValueError(f"max_new_tokens and max_length can be at most {MAX_NEW_TOKENS}.")
    if "num_return_sequences" in generation:
        raise ValueError("Use num_replies instead of num_return_sequences.")
    if num_candidates > 1:
        if not generation.get("do_sample", True):
            raise ValueError("Several candidates or replies need do_sample=True, or they would all be the same.")
        generation = {
            "do_sample": True,
            "temperature": defaults["temperature"],
            "top_k": defaults["top_k"],
            **generation,
        }
    undertones = _resolved_undertones(defaults["undertones"] if undertones is None else undertones, tokenizer)
    weights = RankingWeights(likelihood_weight, fit_weight, undertones)
    return Request(reactions, num_replies, num_candidates, guidance_scale, weights, standard_loop, generation)
