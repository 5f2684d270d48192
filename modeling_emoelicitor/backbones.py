"""The backbone seam: embeddings, positions, who may see whom and a cache go in; hidden states and logits come out.

A causal backbone is the stock `AutoModelForCausalLM`. Only its masks are ours, since rows are packed and shared.
"""

import copy
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from transformers import AutoModelForCausalLM, Cache, DynamicCache, PreTrainedConfig, PreTrainedModel

from .configuration_emoelicitor import max_positions, unsupported_backbone
from .masks import additive_mask, positions_of, visibility
from .xlnet import CachedXLNetModel

# The kinds of layer that see only nearby tokens, and the setting that says how near.
WINDOW_SETTINGS = {"sliding_attention": "sliding_window", "chunked_attention": "attention_chunk_size"}
PROBE_TOKENS, PROBE_WINDOW = 12, 4


def build_backbone(config: PreTrainedConfig) -> PreTrainedModel:
    if config.model_type == "xlnet":
        return CachedXLNetModel._from_config(config, attn_implementation="eager")
    return AutoModelForCausalLM.from_config(config)


def lower_layers(backbone: PreTrainedModel, depth: int) -> PreTrainedModel:
    """A view of a causal backbone's body, with its first `depth` layers and then its final norm."""
    body: Any = copy.copy(backbone.base_model)
    if "layers" not in body._modules:
        raise unsupported_backbone(backbone.config, "reaction_layer needs its blocks in a list named `layers`")
    body._modules = {**body._modules, "layers": nn.ModuleList([*body.layers][:depth])}
    return body


def run_backbone(
    backbone: PreTrainedModel, embeddings: Tensor, positions: Tensor, visible: Tensor, cache: Cache | None
) -> Tensor:
    """`embeddings` are the new tokens'. `positions` (rows, keys) and `visible` cover the cached tokens too."""
    limit, device = max_positions(backbone.config), embeddings.device.type
    if positions.shape[1] > limit and positions.max() >= limit:
        raise ValueError(f"The conversation and its reply are longer than the backbone's {limit} positions.")
    dtype = torch.get_autocast_dtype(device) if torch.is_autocast_enabled(device) else embeddings.dtype
    if backbone.config.model_type == "xlnet":
        return backbone(embeddings, positions, additive_mask(visible, dtype), cache)
    output = backbone.base_model(
        inputs_embeds=embeddings,
        position_ids=positions[:, -embeddings.shape[1] :],
        attention_mask=_layer_masks(backbone.config.get_text_config(), positions, visible, dtype),
        cache=cache,
        use_cache=cache is not None,
    )
    return output.last_hidden_state


def _layer_masks(
    config: PreTrainedConfig, positions: Tensor, visible: Tensor, dtype: torch.dtype
) -> Tensor | dict[str, Tensor]:
    """One mask, or one for each kind of layer. Windows are counted in positions, not in places in the row."""
    everywhere = "sliding_attention" if getattr(config, "sliding_window", None) else "full_attention"
    queries, keys = positions[:, -visible.shape[1] :, None], positions[:, None]
    masks = {}
    for kind in set(getattr(config, "layer_types", None) or [everywhere]):
        seen = visible
        if kind == "sliding_attention":
            seen = visible & ((queries - keys).abs() < config.sliding_window)
        elif kind == "chunked_attention":
            seen = visible & (queries // config.attention_chunk_size == keys // config.attention_chunk_size)
        elif kind != "full_attention":
            raise ValueError(f"its '{kind}' layers take no attention mask")
        masks[kind] = additive_mask(seen, dtype)
    return masks if len(masks) > 1 else masks[kind]


class _KnownStates:
    """Stands in for a backbone's body, and for its output: it gives back the states that it was made with."""

    def __init__(self, states: Tensor) -> None:
        self.last_hidden_state = states

    def __call__(self, *args: Any, **kwargs: Any) -> "_KnownStates":
        return self

    def __getitem__(self, index: int) -> Tensor:
        return (self.last_hidden_state,)[index]

    def __getattr__(self, name: str) -> "_KnownStates | None":
        return self if name == "decoder" else None


def output_logits(backbone: PreTrainedModel, states: Tensor) -> Tensor:
    """The stock model's own way from states to logits, with whatever scaling or soft-capping it has."""
    if backbone.config.model_type == "gpt2":  # its logits lie near -100, where bfloat16 has steps of 0.5
        with torch.autocast(states.device.type, enabled=False):
            return F.linear(states.float(), backbone.get_output_embeddings().weight.float())
    rows = states.reshape(1, -1, states.shape[-1])
    head = copy.copy(backbone)
    vars(head)[backbone.base_model_prefix] = _KnownStates(rows)
    return type(backbone).forward(head, inputs_embeds=rows).logits.reshape(*states.shape[:-1], -1)


@torch.no_grad()
def check_against_stock(stock: PreTrainedModel) -> None:
    """Refuses a model whose logits through this seam are not its own."""
    if not stock._supports_attention_backend:
        raise unsupported_backbone(stock.config, "it does not use the attention interface of transformers")
    text = stock.config.get_text_config()
    # A real window is thousands of tokens wide, so the probe narrows it for a moment.
    windows = {name: size for name in WINDOW_SETTINGS.values() if (size := getattr(text, name, None))}
    text.update(dict.fromkeys(windows, PROBE_WINDOW))
    try:
        expected, logits = (values.float() for values in _probe(stock, text.vocab_size))
    except Exception as error:  # a model that cannot take our masks may fail in any way
        raise unsupported_backbone(stock.config, str(error).rstrip(".")) from error
    finally:
        text.update(windows)
    tolerance = 1e-3 if stock.dtype == torch.float32 else 0.1
    if not (logits - expected).std(-1).mean() <= tolerance * expected.std(-1).mean():
        raise unsupported_backbone(stock.config, "with explicit masks and positions, its logits are not the stock ones")


def _probe(stock: PreTrainedModel, vocab_size: int) -> tuple[Tensor, Tensor]:
    """The stock logits of some tokens, and ours with a masked token before each, read in two steps through a cache."""
    ids = torch.randint(vocab_size, (1, 2 * PROBE_TOKENS), generator=torch.Generator().manual_seed(0)).to(stock.device)
    present = torch.arange(ids.shape[1], device=ids.device)[None] % 2 == 1
    expected = stock(ids[present][None], use_cache=False).logits[0]
    positions, cache, states = positions_of(present), DynamicCache(), []
    embed: nn.Module = stock.get_input_embeddings()
    for end in (PROBE_TOKENS, 2 * PROBE_TOKENS):
        new = slice(end - PROBE_TOKENS, end)
        visible = visibility(present[:, None, :end], positions[:, :end], positions[:, new])
        states.append(run_backbone(stock, embed(ids[:, new]), positions[:, :end], visible, cache))
    return expected, output_logits(stock, torch.cat(states, 1)[present])
