"""Fills the cache of the decoding loop with one row for each distinct prompt, computing once what they share."""

from typing import Any, NamedTuple

import torch
from torch import Tensor

from .engine_cache import ReservedLayer, cache_bytes_a_token, rearrange
from .engine_reading import Text, read_texts, shared_length
from .layout import LABEL

# Up to this size, a copy of the common beginning in each row is faster than attention in two parts.
MAX_COPIED_BYTES = 2**23


class Prompts(NamedTuple):
    states: Tensor  # (cache rows, 1, hidden size): at the reply start
    present: Tensor  # (cache rows, tokens)
    row_of: Tensor  # (prompts,): each one's row in the cache


def _is_worth_sharing(model: Any, rows: int, tokens: int, dtype: torch.dtype) -> bool:
    return (rows - 1) * tokens * cache_bytes_a_token(model.config, dtype) > MAX_COPIED_BYTES


def read_as_tree(model: Any, input_ids: Tensor, types: Tensor, present: Tensor, layers: list[ReservedLayer]) -> Prompts:
    """For a view that has `prefixes`."""
    rows = zip(input_ids.tolist(), types.tolist(), present.tolist(), strict=True)
    prompts = [tuple((token, kind) for token, kind, is_there in zip(*row, strict=True) if is_there) for row in rows]
    row_of = {prompt: row for row, prompt in enumerate(dict.fromkeys(prompts))}
    texts: list[Text] = [list(prompt) for prompt in row_of]
    contexts = [next((i for i, (_, kind) in enumerate(text) if kind == LABEL), len(text) - 1) for text in texts]

    common, width = shared_length(texts), max(map(len, texts))
    states: dict[int, Tensor] = {}
    for read in read_texts(model, texts, contexts):
        if not states:
            common *= _is_worth_sharing(model, len(prompts), common, read.states.dtype)
            for layer, keys_values in zip(layers, read.keys_values, strict=True):
                layer.common = keys_values[:, :, :common].contiguous() if common else None
                layer.capacity, layer.length = layer.capacity - common, width - common
        own = torch.tensor(read.slots[common:], dtype=torch.long)
        for layer, keys_values in zip(layers, read.keys_values, strict=True):
            layer.fill(read.number, keys_values.index_select(2, own))
        states[read.number] = read.states[read.slots[-1:]]
    columns, lengths = torch.arange(width), torch.tensor([[len(text)] for text in texts])
    return Prompts(
        torch.stack([states[row] for row in range(len(texts))]),
        (columns < common) | (columns >= width - lengths + common),
        torch.tensor([row_of[prompt] for prompt in prompts]),
    )


def read_in_stages(
    model: Any, input_ids: Tensor, types: Tensor, present: Tensor, cache: Any, may_share: bool
) -> Prompts:
    """For any model: first the distinct contexts, and then the distinct labels after each."""
    stages = [present]
    if len(input_ids) > 1 and not model.config.bidirectional_context:
        after_context = (types == LABEL).cumsum(-1) > 0
        after_context[:, -1] = True  # also without a label, so that the last stage gives the last state
        stages = [present & ~after_context, present & after_context]
    read = present[:1, :0]
    row_of = torch.zeros(len(input_ids), dtype=torch.long, device=input_ids.device)
    for stage in stages:
        # Moves the stage's tokens to the right end, so that equal prompts have equal rows.
        order = stage.int().argsort(dim=1, stable=True)[:, -int(stage.sum(1).max()) :]
        tokens = torch.stack([input_ids, types, stage], 1).mul(stage[:, None]).take_along_dim(order[:, None], 2)
        # A line for each row: its row in the cache so far | ids | types | which of them are present.
        lines = torch.cat([row_of[:, None], tokens.flatten(1)], 1)
        distinct, row_of = (found.to(lines.device) for found in lines.cpu().unique(dim=0, return_inverse=True))
        new_ids, new_types, new_present = distinct[:, 1:].unflatten(1, (3, -1)).unbind(1)
        rearrange(cache.layers, distinct[:, 0])
        read = torch.cat([read[distinct[:, 0]], new_present.bool()], 1)
        states = model.decoder_states(new_ids, new_types, read, cache)[:, -1:]
        is_common = may_share and stage is stages[0] and len(distinct) == 1
        if is_common and _is_worth_sharing(model, len(input_ids), read.shape[1], states.dtype):
            for layer in cache.layers:
                layer.share()
    return Prompts(states, read, row_of)
