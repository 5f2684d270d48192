"""The figures of the training log, from each example's loss parts."""

import math

import torch
from torch import Tensor

from ..configuration_emoelicitor import ElicitingConfig
from ..objective import EmoElicitorOutput

PARTS = ("reply_lengths", "reconstruction_loss", "kl_loss", "auxiliary_loss", "reaction_loss", "prior_loss")
# A latent unit is active when the posterior tells it this many nats more than the prior does, on average.
ACTIVE_KL = 0.01
# An average misses a unit that serves only a few tokens. It is active too if it reaches this in this share of replies.
ACTIVE_PEAK_KL, ACTIVE_SHARE = 0.25, 0.05


def example_statistics(output: EmoElicitorOutput) -> Tensor:
    """A row for each example: the parts, then each latent unit's mean KL and peak KL. An absent part is NaN."""
    absent = torch.full_like(output["kl_loss"], math.nan)
    rows = torch.stack([output.get(part, absent).float() for part in PARTS], 1)
    units = [output[name] for name in ("unit_kl", "unit_peak_kl") if name in output]
    return torch.cat([rows, *units], 1).detach()


def count_active_units(mean_kl: Tensor, peak_kl: Tensor) -> int:
    """Both are (examples, latent size)."""
    at_a_few_tokens = (peak_kl > ACTIVE_PEAK_KL).float().mean(0) >= ACTIVE_SHARE
    return int(((mean_kl.mean(0) > ACTIVE_KL) | at_a_few_tokens).sum())


def summarize(rows: Tensor) -> dict[str, float]:
    """Losses are in nats for each reply token, but the reaction head's is for each example."""
    rows = rows.cpu()  # MPS has no float64
    tokens, reconstruction, kl, auxiliary, reaction, prior = rows[:, : len(PARTS)].double().sum(0).tolist()
    figures = {"negative_elbo": (reconstruction + kl) / tokens, "reconstruction": reconstruction / tokens}
    if rows.shape[1] > len(PARTS):
        active = count_active_units(*rows[:, len(PARTS) :].chunk(2, 1))
        figures.update(kl=kl / tokens, auxiliary=auxiliary / tokens, active_units=active)
        if not math.isnan(prior):
            figures["latent_gain"] = (prior - reconstruction) / tokens
    if reaction:
        figures["reaction"] = reaction / len(rows)
    if not math.isnan(prior):
        figures["prior_perplexity"] = torch.tensor(prior / tokens).exp().item()
    return figures


def check_figure(name: str, config: ElicitingConfig) -> None:
    """Refuses a figure that validation will not give, which the Trainer would find out only after an epoch."""
    has_latents = getattr(config, "latents", "none") != "none" or getattr(config, "kind", None) == "mojitalk"
    known = ["loss", "negative_elbo", "reconstruction", "prior_perplexity"]
    known += ["kl", "auxiliary", "active_units", "latent_gain"] * has_latents
    known += ["reaction"] * bool(config.reaction_loss_weight)
    if name.removeprefix("eval_") not in known:
        raise ValueError(f"--metric_for_best_model is {name}, but this model has only: {', '.join(known)}.")
