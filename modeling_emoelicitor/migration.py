"""Opening checkpoints of format 1, which held a causal backbone's body and its output layer apart.

Their weights are renamed as they load. Their tokenizers need no change: they keep their markers.
"""

from typing import TYPE_CHECKING

from torch import nn
from torch.nn import functional as F

from .configuration_emoelicitor import FORMAT_VERSION

if TYPE_CHECKING:
    from .modeling_emoelicitor import EmoElicitorModel

# Llama's, then GPT-2's. No weight of XLNet or of a later format has such a name.
FORMAT_1_NAMES = {
    **{rf"^backbone\.{part}\.": f"backbone.model.{part}." for part in ("embed_tokens", "layers", "norm")},
    **{rf"^backbone\.{part}\.": f"backbone.transformer.{part}." for part in ("wte", "wpe", "h", "ln_f")},
    r"^untied_output\.": "backbone.lm_head.",
}


def _has_short_output_layer(model: "EmoElicitorModel") -> bool:
    """An untied one had no rows for the ids that only pad the vocabulary."""
    return model.config.format_version == 1 and not model.config.text_config.tie_word_embeddings


def expect_format_1_weights(model: "EmoElicitorModel") -> None:
    if _has_short_output_layer(model):
        text = model.config.text_config
        model.backbone.lm_head = nn.Linear(text.hidden_size, model.config.output_vocab_size or 0, bias=False)


def finish_migration(model: "EmoElicitorModel") -> None:
    if _has_short_output_layer(model):
        layer, size = model.backbone.lm_head, model.config.text_config.vocab_size
        layer.weight, layer.out_features = nn.Parameter(F.pad(layer.weight, (0, 0, 0, size - layer.out_features))), size
    model.config.format_version = FORMAT_VERSION
    vars(model)["_weight_conversions"] = None  # or saving would undo the renaming
