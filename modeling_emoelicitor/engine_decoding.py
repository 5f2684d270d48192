"""The pipeline's decoding loop, given to `generate` as `custom_generate`.

It differs from the standard loop in three ways. What rows have in common is computed once. A finished row leaves the
batch. And each row can be guided by a copy of it without the label (classifier-free guidance).
"""

import math
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor
from transformers import (
    Cache,
    GenerationConfig,
    LogitsProcessorList,
    SuppressTokensAtBeginLogitsProcessor,
    TemperatureLogitsWarper,
    TopKLogitsWarper,
)

from .engine_cache import ReservedLayer
from .layout import LABEL, REPLIER

if TYPE_CHECKING:
    from .modeling_emoelicitor import EmoElicitorModel

# Guidance favours whatever the label makes likelier, however unlikely it remains. So it may only choose among tokens
# that have at least this share of the likeliest one's probability.
PLAUSIBILITY_FLOOR = 0.02
IMPLAUSIBLE_PENALTY = 1e4
# Below both of these, a copy of the context in each row is small, and faster than attention in two parts.
MIN_SHARING_ROWS, MIN_SHARING_TOKENS = 12, 1024

Processor = Callable[..., Tensor]


def _read_prompts(
    model: "EmoElicitorModel", input_ids: Tensor, types: Tensor, present: Tensor, cache: Any, share: bool
) -> tuple[Tensor, Tensor]:
    """Fills the cache, reading each distinct context and label once. Returns the last states and the cache's mask."""
    stages = [present]
    if len(input_ids) > 1 and not model.config.bidirectional_context:
        after_context = (types == LABEL).cumsum(-1) > 0
        after_context[:, -1] = True  # also without a label, so that the last stage gives the last state
        stages = [present & ~after_context, present & after_context]
    read = present[:1, :0]
    copy_of = torch.zeros(len(input_ids), dtype=torch.long, device=input_ids.device)  # each row's row in the cache
    for stage in stages:
        # Moves the stage's tokens to the right end, so that equal prompts have equal rows.
        order = stage.int().argsort(dim=1, stable=True)[:, -int(stage.sum(1).max()) :]
        tokens = torch.stack([input_ids, types, stage], 1).mul(stage[:, None]).take_along_dim(order[:, None], 2)
        # A line for each row: its row in the cache so far | ids | types | which of them are present.
        lines = torch.cat([copy_of[:, None], tokens.flatten(1)], 1)
        distinct, copy_of = (found.to(lines.device) for found in lines.cpu().unique(dim=0, return_inverse=True))
        new_ids, new_types, new_present = distinct[:, 1:].unflatten(1, (3, -1)).unbind(1)
        for layer in cache.layers:
            layer.spread(distinct[:, 0])
        read = torch.cat([read[distinct[:, 0]], new_present.bool()], 1)
        states = model.decoder_states(new_ids, new_types, read, cache)[:, -1:]
        worth_sharing = len(input_ids) >= MIN_SHARING_ROWS or (len(input_ids) - 1) * read.shape[1] >= MIN_SHARING_TOKENS
        if share and worth_sharing and stage is stages[0] and len(distinct) == 1:
            for layer in cache.layers:
                layer.share()
    for layer in cache.layers:
        layer.spread(copy_of)
    return states[copy_of], read[copy_of]


def guide(labelled: Tensor, label_free: Tensor, scale: float) -> Tensor:
    """Logits of p(token | label)^scale / p(token)^(scale - 1), among the plausible tokens."""
    implausible = labelled < labelled.amax(-1, keepdim=True) + math.log(PLAUSIBILITY_FLOOR)
    # The others stay possible, far behind: a later rule, such as min_new_tokens, may forbid every plausible one.
    return torch.where(implausible, labelled - IMPLAUSIBLE_PENALTY, torch.lerp(label_free, labelled, scale))


def _sample(scores: Tensor) -> Tensor:
    # One random number a row; torch.multinomial draws one for every token of the vocabulary.
    cumulative = scores.softmax(-1).cumsum(-1)
    draws = (1 - torch.rand(len(scores), 1, device=scores.device)) * cumulative[:, -1:]
    return torch.searchsorted(cumulative, draws)[:, 0]


def _without_top_k(processors: LogitsProcessorList) -> tuple[Any, Processor, int | None]:
    """Temperature and top-k, where they come last, need only the k best scores and not the whole vocabulary's."""
    if not processors or type(processors[-1]) is not TopKLogitsWarper:
        return processors, LogitsProcessorList(), None
    first = len(processors) - 1 - (len(processors) > 1 and type(processors[-2]) is TemperatureLogitsWarper)
    return LogitsProcessorList(processors[:first]), LogitsProcessorList(processors[first:-1]), processors[-1].top_k


def decode(
    model: "EmoElicitorModel",
    input_ids: Tensor,
    logits_processor: LogitsProcessorList,
    stopping_criteria: Callable[..., Tensor],
    generation_config: GenerationConfig,
    label_guidance: float = 1.0,
    share_prefix: bool = False,
    **inputs: Any,
) -> Tensor:
    rows = len(input_ids)
    types, mask = inputs["token_type_ids"], inputs.get("attention_mask")
    present = torch.ones_like(input_ids, dtype=torch.bool) if mask is None else mask.bool()
    # A guided row is followed by its label-free copy.
    copies = 1 if label_guidance == 1 else 2
    present = torch.stack([present, present & (types != LABEL)][:copies], 1).flatten(0, 1)
    capacity = generation_config.max_length + int((types == LABEL).sum(1).max())
    cache: Any = Cache(layer_class_to_replicate=partial(ReservedLayer, capacity))  # type: ignore[arg-type]
    states, present = _read_prompts(
        model, input_ids.repeat_interleave(copies, 0), types.repeat_interleave(copies, 0), present, cache, share_prefix
    )
    start_states = states
    live = torch.arange(rows, device=input_ids.device)
    on_all, on_best, top_k = _without_top_k(logits_processor)

    while True:
        positions = (present[::copies].sum(-1, keepdim=True) - 1).repeat_interleave(copies, 0)
        noise = model.prior_noise(inputs.get("latent_seed"), positions)
        scores = model.prior_logits(states, start_states, noise)[:, 0].float()
        if copies == 2:
            scores = guide(scores[0::2], scores[1::2], label_guidance)
        # Processors may keep something for each row, so they are shown every row, in the first order.
        if len(live) < rows:
            scores = on_all(input_ids, scores.new_zeros(rows, scores.shape[1]).index_copy_(0, live, scores))
            scores = scores[live]
        else:
            scores = on_all(input_ids, scores)
        if top_k:
            best = scores.topk(min(top_k, scores.shape[1]), sorted=False).indices.sort().values
            tokens = best.gather(1, _sample(on_best(input_ids, scores.gather(1, best)))[:, None])[:, 0]
        else:
            tokens = _sample(scores) if generation_config.do_sample else scores.max(-1).indices
        # That rule is for the first token alone, but would search the vocabulary at every step.
        on_all = LogitsProcessorList(rule for rule in on_all if type(rule) is not SuppressTokensAtBeginLogitsProcessor)
        column = input_ids.new_full((rows,), generation_config.pad_token_id).index_copy_(0, live, tokens)
        input_ids = torch.cat([input_ids, column[:, None]], 1)

        going_on = ~stopping_criteria(input_ids, None)[live]
        remaining = int(going_on.sum())
        if not remaining:
            return input_ids
        if remaining < len(live):
            # The last rows move into the gaps, which copies far less of the cache than closing ranks would.
            stays, size = going_on.repeat_interleave(copies), remaining * copies
            gaps, fillers = (~stays[:size]).nonzero()[:, 0], stays[size:].nonzero()[:, 0] + size
            for layer in cache.layers:
                layer.shrink(size, gaps, fillers)
            order = torch.arange(size, device=gaps.device).index_copy_(0, gaps, fillers)
            present, start_states, live = present[order], start_states[order], live[order[::copies] // copies]
        new_ids = column[live].repeat_interleave(copies)[:, None]
        present = torch.cat([present, torch.ones_like(new_ids, dtype=torch.bool)], 1)
        states = model.decoder_states(new_ids, torch.full_like(new_ids, REPLIER), present, cache)
