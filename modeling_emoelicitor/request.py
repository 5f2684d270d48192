"""The options of one call of the pipeline: their defaults, and what a checkpoint can honour."""

from dataclasses import dataclass, field
from typing import Any

PAPER_DECODING: dict[str, Any] = {"num_candidates": 1, "guidance_scale": 1, "do_sample": False}

# A label steers weakly after training on real conversations, hence the strong guidance.
STEERING: dict[str, Any] = {"num_candidates": 16, "guidance_scale": 4.0, "temperature": 0.8, "top_k": 50}
LIKELIHOOD_WEIGHT = 0.0
FIT_WEIGHT = 0.0

MAX_CANDIDATES = 256
MAX_GUIDANCE_SCALE = 100
MAX_NEW_TOKENS = 512


@dataclass
class Request:
    reactions: list[str]
    num_replies: int
    num_candidates: int
    guidance_scale: float
    likelihood_weight: float
    fit_weight: float
    standard_loop: bool
    generation: dict[str, Any] = field(default_factory=dict)


def default_steering(config: Any) -> dict[str, Any]:
    own = config.steering or {}
    if unknown := own.keys() - STEERING.keys():
        raise ValueError(f"config.steering has {', '.join(sorted(unknown))}, but takes only: {', '.join(STEERING)}.")
    return STEERING | own


def make_request(
    model: Any,
    tokenizer: Any,
    reaction: Any = None,
    num_replies: int = 1,
    num_candidates: int | None = None,
    guidance_scale: float | None = None,
    likelihood_weight: float = LIKELIHOOD_WEIGHT,
    fit_weight: float = FIT_WEIGHT,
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
    weights = (likelihood_weight, fit_weight)
    return Request(reactions, num_replies, num_candidates, guidance_scale, *weights, standard_loop, generation)
