"""A model's copy for inference: the same modules and forward passes, on weights laid out for speed.

Decoding is bound by reading the weights and by the count of small operations. So projections are fused, each weight
is packed once into the layout of oneDNN's kernels, and XLNet's position keys are kept. The model itself stays as it
is, to be trained or saved, and the copy is made again when its weights change.
"""

import copy
import weakref
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from transformers import Cache
from transformers.pytorch_utils import Conv1D

from .attention import attend
from .hardware import has_onednn
from .xlnet import CachedXLNetLayer, Distances

# oneDNN chooses a layout for a number of rows. This one serves from one row to thousands.
TYPICAL_ROWS = 16
KEPT_DISTANCE = 320
SAMPLED_VALUES = 16

_copies: weakref.WeakKeyDictionary[nn.Module, tuple[Any, Tensor, dict[torch.dtype, Any]]] = weakref.WeakKeyDictionary()


class PackedLinear(nn.Module):
    def __init__(self, weight: Tensor, bias: Tensor | None, dtype: torch.dtype) -> None:
        super().__init__()
        self.dtype = dtype
        self.packed = has_onednn(weight.device, dtype)
        self.weight = weight.detach().to(dtype).contiguous()
        self.bias = None if bias is None else bias.detach().to(dtype)
        if self.packed:
            self.weight = torch.ops.mkldnn._reorder_linear_weight(self.weight, TYPICAL_ROWS)

    def forward(self, values: Tensor) -> Tensor:
        if self.packed:
            return torch.ops.mkldnn._linear_pointwise.default(values, self.weight, self.bias, "none", [], "")
        return F.linear(values, self.weight, self.bias)

    __call__ = forward  # nn.Module's hook handling costs a tenth of such a product


class FrozenXLNetLayer(CachedXLNetLayer):
    def __init__(self, layer: Any, encodings: Tensor, dtype: torch.dtype) -> None:
        nn.Module.__init__(self)
        self.index, self.rel_attn, self.ff = layer.index, layer.rel_attn, layer.ff
        self.project = PackedLinear(layer.query_key_value_weight().T, None, dtype).forward  # type: ignore
        self.merge_heads = PackedLinear(layer.rel_attn.o.flatten(1), None, dtype).forward  # type: ignore
        self.kept_keys = layer.position_keys(encodings, None).to(dtype)
        del self.rel_attn.q, self.rel_attn.k, self.rel_attn.v, self.rel_attn.o

    def position_keys(self, encodings: Tensor, distances: Distances) -> Tensor:
        if max(-distances.lowest, distances.highest) > KEPT_DISTANCE:
            return super().position_keys(encodings, distances)
        return self.kept_keys[..., distances.lowest + KEPT_DISTANCE : distances.highest + KEPT_DISTANCE + 1]


class FrozenLlamaLayer(nn.Module):
    """A stock Llama layer in four products, with the norms' weights folded in and queries and keys rotated together."""

    def __init__(self, layer: Any, dtype: torch.dtype) -> None:
        super().__init__()
        attention, mlp, config = layer.self_attn, layer.mlp, layer.self_attn.config
        self.index, self.head_size, self.activation = attention.layer_idx, attention.head_dim, mlp.act_fn.forward
        self.heads, self.key_heads = config.num_attention_heads, config.num_key_value_heads

        def fused(layers: list[Any], norm: Any = None) -> Any:
            weight = torch.cat([part.weight for part in layers])
            bias = None if layers[0].bias is None else torch.cat([part.bias for part in layers])
            scale = 1 if norm is None else norm.weight.float() * config.hidden_size**0.5
            return PackedLinear(weight * scale, bias, dtype).forward

        self.project = fused([attention.q_proj, attention.k_proj, attention.v_proj], layer.input_layernorm)
        self.merge_heads, self.narrow = fused([attention.o_proj]), fused([mlp.down_proj])
        self.widen = fused([mlp.gate_proj, mlp.up_proj], layer.post_attention_layernorm)
        like: dict[str, Any] = {"dtype": dtype, "device": mlp.down_proj.weight.device}
        self.least_norm = torch.tensor((config.hidden_size * config.rms_norm_eps) ** 0.5, **like)
        self.signs = torch.tensor([-1, 1], **like).repeat_interleave(self.head_size // 2)

    def normalized(self, hidden: Tensor) -> Tensor:
        """RMSNorm but for a constant factor, in three operations where torch's takes eight."""
        return hidden / torch.linalg.vector_norm(hidden, dim=-1, keepdim=True).hypot_(self.least_norm)

    def forward(
        self, hidden: Tensor, attention_mask: Tensor, position_embeddings: Any, cache: Cache | None, **_: Any
    ) -> Tensor:
        rows, length, _size = hidden.shape
        cos, sin = position_embeddings
        projected = self.project(self.normalized(hidden)).view(rows, length, -1, self.head_size).transpose(1, 2)
        rotating, value = projected.split_with_sizes([self.heads + self.key_heads, self.key_heads], 1)
        swapped = rotating.roll(self.head_size // 2, -1)
        rotated = (rotating * cos.unsqueeze(1)).addcmul_(swapped, (sin * self.signs).unsqueeze(1))
        query, key = rotated.split_with_sizes([self.heads, self.key_heads], 1)
        if cache is not None:
            key, value = cache.update(key, value, self.index)
        attended = attend(query, key, value, attention_mask, self.head_size**-0.5)
        hidden = self.merge_heads(attended.flatten(2)).add_(hidden)
        gate, up = self.widen(self.normalized(hidden)).chunk(2, -1)
        return self.narrow(self.activation(gate).mul_(up)).add_(hidden)

    __call__ = forward


def frozen_copy(model: Any, dtype: torch.dtype | None = None) -> Any:
    """The copy in `dtype`; or the model itself while it trains, or has adapters or hooks that a copy would miss."""
    if getattr(model, "is_frozen", False) or model.training or not all(map(_is_plain, model.modules())):
        return model
    dtype = dtype or model.dtype
    parameters = list(model.parameters())
    # Writes through `.data`, as peft's merge makes, leave the version as it was; a sample of the values shows them.
    identity = [(p.data_ptr(), 0 if p.is_inference() else p._version) for p in parameters]
    sample = torch.cat([p.detach().reshape(-1)[:: p.numel() // SAMPLED_VALUES + 1] for p in parameters])
    known = _copies.get(model)
    if known is None or known[0] != identity or not torch.equal(known[1], sample):
        known = _copies[model] = (identity, sample, {})
    if dtype not in known[2]:
        known[2][dtype] = _freeze(model, dtype)
    known[2][dtype].generation_config = model.generation_config
    return known[2][dtype]


def _is_plain(module: nn.Module) -> bool:
    adapted = type(module).__module__.startswith(("peft", "bitsandbytes", "torch.distributed"))
    return not (adapted or module._forward_hooks or module._forward_pre_hooks or "forward" in vars(module))


@torch.no_grad()
def _freeze(model: Any, dtype: torch.dtype) -> Any:
    shared = {id(p): nn.Parameter(p.detach(), requires_grad=False) for p in model.parameters()}
    frozen = copy.deepcopy(model, {**shared, id(model.config): model.config})
    frozen.is_frozen = True

    output_weight = model.output_weight
    if dtype != model.dtype:
        # Leaves the probabilities as they are. GPT-2's logits are near -100, where bfloat16 has steps of 0.5.
        output_weight = output_weight - output_weight.mean(0)
    frozen.word_logits = PackedLinear(output_weight, model.output_bias, dtype).forward
    frozen.untied_output = None
    if frozen.latent_head is not None:
        frozen.latent_head.auxiliary = None

    backbone = frozen.backbone
    if backbone.config.model_type == "xlnet":
        encodings = backbone.encode_distances(-KEPT_DISTANCE, KEPT_DISTANCE)
        backbone.layer = nn.ModuleList(FrozenXLNetLayer(layer, encodings, dtype) for layer in backbone.layer)
    elif backbone.config.model_type == "llama":
        backbone.layers = nn.ModuleList(FrozenLlamaLayer(layer, dtype) for layer in backbone.layers)
    for parent in list(frozen.modules()):
        for name, child in parent.named_children():
            if isinstance(child, (nn.Linear, Conv1D)):
                weight = child.weight.T if isinstance(child, Conv1D) else child.weight
                setattr(parent, name, PackedLinear(weight, child.bias, dtype))
    for parameter in frozen.parameters():  # not the buffers: rotary frequencies need float32
        parameter.data = parameter.data.to(dtype)
    return frozen.eval()
