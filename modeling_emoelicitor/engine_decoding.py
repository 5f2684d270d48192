"""The pipeline's decoding loop, given to `generate` as `custom_generate`.

It differs from the standard loop in three ways. What rows have in common is computed once, in the prompt and for as
long as their replies agree. A finished row leaves the batch. And each row can be guided by a copy of it without the
label (classifier-free guidance).
"""

import math
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor
from torch.nn import functional as F
from transformers import (
    Cache,
    GenerationConfig,
    LogitsProcessorList,
    MinLengthLogitsProcessor,
    MinNewTokensLengthLogitsProcessor,
    SuppressTokensAtBeginLogitsProcessor,
    TemperatureLogitsWarper,
    TopKLogitsWarper,
)

from .engine_cache import ReservedLayer, rearrange
from .engine_prompts import read_as_tree, read_in_stages
from .layout import LABEL, REPLIER

if TYPE_CHECKING:
    from .modeling_emoelicitor import EmoElicitorModel

# Guidance favours whatever the label makes likelier, however unlikely it remains. So it may only choose among tokens
# that have at least this share of the likeliest one's probability.
PLAUSIBILITY_FLOOR = 0.02
IMPLAUSIBLE_PENALTY = 1e4

Processor = Callable[..., Tensor]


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


def _without_search(rule: Any) -> Processor:
    """The stock rules for a least length look for the end tokens in the whole vocabulary at every step."""
    if type(rule) is MinLengthLogitsProcessor:
        length = rule.min_length
    elif type(rule) is MinNewTokensLengthLogitsProcessor:
        length = rule.prompt_length_to_skip + rule.min_new_tokens
    else:
        return rule

    def forbid_ending(input_ids: Tensor, scores: Tensor) -> Tensor:
        ends = rule.eos_token_id[rule.eos_token_id < scores.shape[1]]
        return scores.index_fill_(1, ends, -math.inf) if input_ids.shape[1] < length else scores

    return forbid_ending


def _rows(scores: Tensor, index: Tensor) -> Tensor:
    return scores if index.tolist() == list(range(len(scores))) else scores.index_select(0, index)


def _next_rows(steps: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Gives each distinct (cache row, new token) in `steps` a row. As many as can stay in the one that they have.

    Returns, for each new row, the row that it continues and its token, and for each of `steps` its new row.
    """
    pairs = [(row, token) for row, token in steps.tolist()]
    distinct = dict.fromkeys(pairs)
    staying = {pair[0]: pair for pair in distinct if pair[0] < len(distinct)}
    moving = (pair for pair in distinct if staying.get(pair[0]) != pair)
    new_rows = {staying.get(row) or next(moving): row for row in range(len(distinct))}
    sources, tokens = steps.new_tensor(list(new_rows)).unbind(1)
    return sources, tokens, steps.new_tensor([new_rows[pair] for pair in pairs])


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
    new_layer = partial(ReservedLayer, rows * copies, capacity)
    cache: Any = Cache(layer_class_to_replicate=new_layer)  # type: ignore[arg-type]
    prompts = input_ids.repeat_interleave(copies, 0), types.repeat_interleave(copies, 0), present
    if hasattr(model, "prefixes"):
        cache.layers += [new_layer() for _ in range(model.config.text_config.num_hidden_layers)]
        states, present, row_of = read_as_tree(model, *prompts, cache.layers)
    else:
        states, present, row_of = read_in_stages(model, *prompts, cache, share_prefix)
    start_states, seed = states, inputs.get("latent_seed")
    live = torch.arange(rows, device=input_ids.device)
    first_rules, on_best, top_k = _without_top_k(logits_processor)
    first_rules = LogitsProcessorList(map(_without_search, first_rules))
    # That rule is for the first token alone, but would search the vocabulary at every step.
    later_rules = LogitsProcessorList(r for r in first_rules if type(r) is not SuppressTokensAtBeginLogitsProcessor)
    reply_start = input_ids.shape[1]

    while True:
        if seed is None:
            scores = _rows(model.prior_logits(states, start_states)[:, 0].float(), row_of)
        else:  # a label-free copy draws what its row draws
            positions = present.sum(-1, keepdim=True)[row_of[::copies]].repeat_interleave(copies, 0) - 1
            noise = model.prior_noise(seed, positions)
            scores = model.prior_logits(states[row_of], start_states[row_of], noise)[:, 0].float()
        if copies == 2:
            scores = guide(scores[0::2], scores[1::2], label_guidance)
        if rules := first_rules if input_ids.shape[1] == reply_start else later_rules:
            # Processors may keep something for each row, so they are shown every row.
            if len(live) < rows:
                scores = scores.new_zeros(rows, scores.shape[1]).index_copy_(0, live, scores)
            scores = _rows(rules(input_ids, scores), live)  # type: ignore[arg-type]
        if top_k:
            best = scores.topk(min(top_k, scores.shape[1]), sorted=False).indices.sort().values
            tokens = best.gather(1, _sample(on_best(input_ids, scores.gather(1, best)))[:, None])[:, 0]
        else:
            tokens = _sample(scores) if generation_config.do_sample else scores.max(-1).indices
        column = input_ids.new_full((rows,), generation_config.pad_token_id).index_copy_(0, live, tokens)
        input_ids = torch.cat([input_ids, column[:, None]], 1)

        going_on = ~stopping_criteria(input_ids, None)[live]
        live = live[going_on]
        if not len(live):
            return input_ids
        steps = torch.stack([row_of, tokens.repeat_interleave(copies)], 1)[going_on.repeat_interleave(copies)]
        sources, new_ids, row_of = _next_rows(steps)
        rearrange(cache.layers, sources)
        present, start_states = F.pad(present[sources], (0, 1), value=True), start_states[sources]
        states = model.decoder_states(new_ids[:, None], torch.full_like(new_ids[:, None], REPLIER), present, cache)
