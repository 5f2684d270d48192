"""Reads texts on a causal backbone so that no token is computed twice, and none is padding.

What all texts begin with, such as a system message or a chat so far, is read in segments that are kept for later
calls. The rest is a tree. In sorted order each text leaves the one before it at some token, and only what follows is
new. New tokens go through the backbone end to end, and each sees the way back to the root:

    texts   s s c c r r     slot      0 1 2 3 4 5 6 7 8     kept: 0 to 3
            s s c c r x     token     s s c c r r x y y     slot 6 sees 0 to 4, and itself
            s s c c y y     position  0 1 2 3 4 5 5 4 5
"""

import hashlib
import threading
from collections import OrderedDict
from collections.abc import Collection, Iterator, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import torch
from torch import Tensor

from .backbones import lower_layers, run_backbone
from .base import end_token_ids

Text = list[tuple[int, int]]  # the id and the type of each token
KeysValues = list[Tensor]  # for each layer, (2, heads, tokens, size)

KEPT_BYTES = 2**28
# Fewer tokens in a pass leave the processor waiting for the weights. With more, attention over all of them costs.
MIN_PASS, MAX_PASS = 48, 160
MIN_SYSTEM = 2  # the first turn is the likeliest to come again
# A narrower backbone needs more tokens to be worth the small operations of another pass.
FULL_WIDTH = 2048


class Read(NamedTuple):
    number: int  # the text's place among those given
    slots: list[int]  # where each of its tokens is in the other two
    states: Tensor  # (slots, hidden size); zero for a token of a kept segment
    keys_values: KeysValues


class PrefixCache:
    """The keys and values of the segments last used, by a digest of all embeddings up to a segment's end."""

    def __init__(self) -> None:
        self.segments: OrderedDict[bytes, KeysValues] = OrderedDict()
        self.lock = threading.Lock()

    def keep(self, segments: dict[bytes, KeysValues]) -> None:
        with self.lock:
            for digest in reversed(segments):  # so that a segment goes before those that it stands on
                self.segments[digest] = segments[digest]
                self.segments.move_to_end(digest)
            size = sum(kept[0].nbytes * len(kept) for kept in self.segments.values())
            while size > KEPT_BYTES:
                size -= sum(layer.nbytes for layer in self.segments.popitem(last=False)[1])


class _Pass:
    """The cache of one pass through the backbone, which comes after `earlier` stretches of tokens."""

    def __init__(self, earlier: Sequence[KeysValues], keep_earlier: bool) -> None:
        self.earlier, self.keep_earlier = earlier, keep_earlier
        self.keys_values: KeysValues = []

    def update(self, keys: Tensor, values: Tensor, layer: int) -> tuple[Tensor, ...]:
        new = torch.cat([keys, values])
        whole = torch.cat([*(stretch[layer] for stretch in self.earlier), new], 2)
        self.keys_values.append(whole if self.keep_earlier else new)
        return whole.split(1)


def shared_length(texts: Sequence[Text]) -> int:
    first, last = min(texts), max(texts)
    return next((place for place, token in enumerate(first) if token != last[place]), len(first))


def _segment_ends(text: Text, turn_ends: Collection[int], width: int) -> Iterator[int]:
    """They depend on the text so far alone. So a call computes the same, to the last bit, whatever was kept."""
    start, least = 0, MIN_PASS * max(1, FULL_WIDTH // width)
    for end, (token, _) in enumerate(text, start=1):
        if end - start == MAX_PASS or (token in turn_ends and end - start >= (least if start else MIN_SYSTEM)):
            yield (start := end)


def _embed(model: Any, text: Text) -> Tensor:
    return model.embed(*torch.tensor([text]).unbind(-1))


def _read_segments(model: Any, backbone: Any, text: Text, ends: Sequence[int]) -> list[KeysValues]:
    digest, found = hashlib.sha256(), dict[bytes, KeysValues]()
    for start, end in pairwise([0, *ends]):
        embeddings = _embed(model, text[start:end])
        digest.update(embeddings.view(torch.uint8).numpy().data)
        segment = model.prefixes.segments.get(digest.digest(), [])
        if len(segment) < len(backbone.base_model.layers):
            cache: Any = _Pass(list(found.values()), keep_earlier=False)
            positions = torch.arange(end)[None]
            run_backbone(backbone, embeddings, positions, positions[:, None] <= positions[:, start:, None], cache)
            segment = cache.keys_values
        found[digest.digest()] = segment
    model.prefixes.keep(found)
    return list(found.values())


def read_texts(model: Any, texts: Sequence[Text], contexts: Sequence[int], depth: int | None = None) -> Iterator[Read]:
    """Each text's states, keys and values, after `depth` layers. `model` is a view that has `prefixes`.

    Args:
        contexts: For each text, the length of the beginning that may come again, and whose states are not wanted.
    """
    backbone = model.backbone if depth is None else lower_layers(model.backbone, depth)
    common = min(shared_length(texts), *contexts)
    turn_ends, width = end_token_ids(model.generation_config.eos_token_id), backbone.config.hidden_size
    ends = list(_segment_ends(texts[0][:common], turn_ends, width))
    # Ranking comes back to a whole context, which is worth a pass of its own.
    if model.reaction_head is not None and common == max(contexts) and common not in [0, *ends]:
        ends.append(common)
    earlier = _read_segments(model, backbone, texts[0], ends)

    order, kept = sorted(range(len(texts)), key=texts.__getitem__), ends[-1] if ends else 0
    forks = [kept, *(shared_length([texts[a], texts[b]]) for a, b in pairwise(order))]
    total = sum(map(len, texts)) - sum(forks)
    pass_size = -(-total // -(-total // MAX_PASS))
    tree = _Tree(earlier, torch.zeros(kept, width))
    for number, fork in zip(order, forks, strict=True):
        tree.go_back_to(fork)
        for token in texts[number][fork:]:
            if len(tree.new) == pass_size:
                yield from tree.compute(model, backbone)
                tree = tree.path_alone()
            tree.add(token)
        tree.finished[number] = tree.path.copy()
    yield from tree.compute(model, backbone)


class _Tree:
    """The tokens of one pass, after the `earlier` ones that lead up to the first of them."""

    def __init__(self, earlier: list[KeysValues], states: Tensor) -> None:
        self.earlier, self.states = earlier, states
        self.new: Text = []
        self.path = list(range(len(states)))  # the slots from the root to the token added last
        self.positions = self.path.copy()
        self.hidden_from: dict[int, int] = {}  # for a slot off the path, the first one that does not see it
        self.finished: dict[int, list[int]] = {}

    def go_back_to(self, length: int) -> None:
        self.hidden_from |= dict.fromkeys(self.path[length:], len(self.positions))
        del self.path[length:]

    def add(self, token: tuple[int, int]) -> None:
        self.positions.append(len(self.path))
        self.path.append(len(self.positions) - 1)
        self.new.append(token)

    def compute(self, model: Any, backbone: Any) -> list[Read]:
        count = len(self.positions)
        keys, hidden_from = torch.arange(count), torch.tensor([self.hidden_from.get(s, count) for s in range(count)])
        queries = keys[-len(self.new) :, None]
        cache: Any = _Pass(self.earlier, keep_earlier=True)
        visible = (keys <= queries) & (queries < hidden_from)
        states = run_backbone(backbone, _embed(model, self.new), torch.tensor([self.positions]), visible[None], cache)
        self.earlier, self.states = [cache.keys_values], torch.cat([self.states.to(states.dtype), states[0]])
        return [Read(number, slots, self.states, cache.keys_values) for number, slots in self.finished.items()]

    def path_alone(self) -> "_Tree":
        path = torch.tensor(self.path, dtype=torch.long)
        return _Tree([[layer.index_select(2, path) for layer in self.earlier[0]]], self.states[path])
