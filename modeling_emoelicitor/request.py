"""The options of one call of the pipeline: their defaults, and what a checkpoint can honour."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from numbers import Real
from typing import Any

from .approaches import Approach, resolve_approaches
from .base import ElicitingModel
from .configuration_emoelicitor import ElicitingConfig
from .conversation import Message
from .framing_chat import ChatFraming
from .generation_options import SAMPLING_ARGUMENTS, checked_generation_options, with_generation_config
from .tokenization_emoelicitor import EmoElicitorTokenizer

# Given messages that end with the instruction, and a number, it returns that many replies.
Writer = Callable[[list[Message], int], Sequence[str]]

PAPER_DECODING: dict[str, Any] = {"num_candidates": 1, "guidance_scale": 1, "do_sample": False}

# A label steers weakly after training on real conversations, hence the strong guidance.
STEERING: dict[str, Any] = {
    "num_candidates": 16,
    "guidance_scale": 4.0,
    "temperature": 0.8,
    "top_k": 50,
    "undertones": {},
    "approaches": {},
    "system_approaches": {},
    "stop_after_characters": 0,
}
LIKELIHOOD_WEIGHT = 0.0
FIT_WEIGHT = 0.0
RANKING_OPTIONS = {"likelihood_weight", "fit_weight", "undertones"}
# Whoever gives one of these has chosen the length, in place of the checkpoint.
LENGTH_ARGUMENTS = {"max_new_tokens", "min_new_tokens"}

MAX_CANDIDATES = 256
MAX_GUIDANCE_SCALE = 100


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
    standard_loop: bool  # the one of transformers, which has beams and streamers
    writer: Writer | None = None
    generation: dict[str, Any] = field(default_factory=dict)
    approaches: dict[str, list[Approach]] = field(default_factory=dict)
    system_approaches: dict[str, list[Approach]] = field(default_factory=dict)  # for a chat with a system message
    stop_after_characters: int = 0  # zero lets a reply run to its end


def default_steering(config: ElicitingConfig, tokenizer: EmoElicitorTokenizer) -> dict[str, Any]:
    own = config.steering or {}
    if unknown := own.keys() - STEERING.keys():
        raise ValueError(f"config.steering has {', '.join(sorted(unknown))}, but takes only: {', '.join(STEERING)}.")
    # Guidance favours the words of an instruction, until the model writes the instruction back.
    return STEERING | ({"guidance_scale": 1} if isinstance(tokenizer.framing, ChatFraming) else {}) | own


def _resolved_undertones(undertones: Any, tokenizer: EmoElicitorTokenizer) -> dict[str, dict[str, float]]:
    def is_weights(value: Any) -> bool:
        return isinstance(value, Mapping) and all(isinstance(w, Real) and math.isfinite(w) for w in value.values())

    if not isinstance(undertones, Mapping) or not all(map(is_weights, undertones.values())):
        raise ValueError(f"undertones is {undertones!r}, but must be like {{wanted reaction: {{other one: 0.25}}}}.")
    label = tokenizer.resolve_reaction
    try:
        return {label(wanted): {label(n): w for n, w in others.items()} for wanted, others in undertones.items()}
    except ValueError as error:
        raise ValueError(f"undertones: {error}") from None


def wanted_reactions(tokenizer: EmoElicitorTokenizer, reaction: object) -> list[str]:
    if reaction is None or (isinstance(reaction, (list, tuple)) and not reaction):
        raise ValueError(f"Say which reaction the reply should get: {', '.join(tokenizer.reactions)}.")
    names = reaction if isinstance(reaction, (list, tuple)) else [reaction]
    return list(dict.fromkeys(tokenizer.resolve_reaction(name) for name in names))


def ranking_weights(
    model: ElicitingModel,
    tokenizer: EmoElicitorTokenizer,
    likelihood_weight: float = LIKELIHOOD_WEIGHT,
    fit_weight: float = FIT_WEIGHT,
    undertones: Any = None,
) -> RankingWeights:
    undertones = default_steering(model.config, tokenizer)["undertones"] if undertones is None else undertones
    return RankingWeights(likelihood_weight, fit_weight, _resolved_undertones(undertones, tokenizer))


def make_request(
    model: ElicitingModel, tokenizer: EmoElicitorTokenizer, reaction: object = None, **options: Any
) -> Request:
    """By default a checkpoint is steered as far as it was trained to be, and as far as the other options allow."""
    reactions = wanted_reactions(tokenizer, reaction)
    options = with_generation_config(options)
    weights = ranking_weights(
        model, tokenizer, **{name: options.pop(name) for name in RANKING_OPTIONS & options.keys()}
    )
    num_replies, num_candidates = options.pop("num_replies", 1), options.pop("num_candidates", None)
    guidance_scale, writer = options.pop("guidance_scale", None), options.pop("writer", None)
    if writer is not None and (unused := [*options, *["guidance_scale"] * (guidance_scale not in (None, 1))]):
        raise ValueError(f"With a writer this model writes nothing, so it cannot honour {', '.join(unused)}.")
    approaches, enough = options.pop("approaches", None), options.pop("stop_after_characters", None)
    generation = checked_generation_options(options, model.generation_config)

    beams = generation.get("num_beams", model.generation_config.num_beams) or 1
    standard_loop = beams > 1 or "streamer" in generation or not hasattr(model, "backbone")
    can_rank, can_guide = model.reaction_head is not None, getattr(model.config, "label_dropout", 0) > 0
    defaults = default_steering(model.config, tokenizer)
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
    if "streamer" in generation and len(reactions) * num_candidates > 1:
        raise ValueError("A streamer shows one reply, so it needs one reaction and num_candidates=1.")
    if num_candidates > 1 and not generation.get("do_sample", True):
        raise ValueError("Several candidates or replies need do_sample=True, or they would all be the same.")
    if num_candidates > 1:
        generation = {"temperature": defaults["temperature"], "top_k": defaults["top_k"], **generation}
    if SAMPLING_ARGUMENTS & generation.keys():
        generation["do_sample"] = True
    system_approaches = approaches  # the caller's hold in every case
    if approaches is None:  # a checkpoint's are there to be chosen among
        chosen = defaults if num_candidates > 1 else STEERING
        approaches, system_approaches = chosen["approaches"], chosen["system_approaches"]
    if enough is None:
        own_length = standard_loop or generation.keys() & LENGTH_ARGUMENTS
        enough = 0 if own_length else defaults["stop_after_characters"]
    if not isinstance(enough, int) or enough < 0:
        raise ValueError(f"stop_after_characters is {enough!r}, but must be a whole number, and 0 for no such stop.")
    if enough and "streamer" in generation:
        raise ValueError("A streamer would show the first word after the end, so it needs stop_after_characters=0.")
    return Request(
        reactions=reactions,
        num_replies=num_replies,
        num_candidates=num_candidates,
        guidance_scale=guidance_scale,
        weights=weights,
        standard_loop=standard_loop,
        writer=writer,
        generation=generation,
        approaches=resolve_approaches(approaches, tokenizer),
        system_approaches=resolve_approaches(system_approaches, tokenizer),
        stop_after_characters=enough,
    )
