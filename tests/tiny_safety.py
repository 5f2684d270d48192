"""A tiny stand-in for the safety classifiers' encoder."""

import string

import torch
from transformers import MPNetConfig, MPNetModel, MPNetTokenizer


def save_encoder(folder):
    """Returns the settings for `SafetyWeights` on this encoder."""
    letters = string.ascii_lowercase
    pieces = ["<s>", "<pad>", "</s>", "[UNK]", "<mask>", *letters, *string.punctuation, *(f"##{c}" for c in letters)]
    MPNetTokenizer(vocab={piece: index for index, piece in enumerate(pieces)}).save_pretrained(folder)
    config = MPNetConfig(
        vocab_size=len(pieces), hidden_size=16, num_hidden_layers=2, num_attention_heads=2, intermediate_size=24
    )
    with torch.random.fork_rng([]):
        torch.manual_seed(0)
        MPNetModel(config).save_pretrained(folder)
    return {
        "encoder": str(folder),
        "revision": None,
        "num_layers": 2,
        "hidden_size": 16,
        "rank": 2,
        "adapted": {"attention.attn.v": [16, 16], "intermediate.dense": [24, 16]},
        "thresholds": {"distress": 0.5, "unsafe": 0.5},
    }
