"""The figures of the training log, from each example's loss parts."""

import math

import torch
from torch import Tensor

from ..configuration_emoelicitor import ElicitingConfig
from ..objective import EmoElicitorOutput

PARTS = ("reply_lengths", "reconstruction_loss", "kl_loss", "auxiliary_loss", "reaction_loss", "prior_loss")
# A latent unit is active when the posterior tells it this many nats more than the prior does, on average.
ACTIVE_KL = 0.01


def example_statistics(output: EmoElicitorOutput) -> Tensor:
    """A row for each example: the parts, then the KL of each latent unit. A part that was not computed is NaN."""
    absent = torch.full_like(output["kl_loss"], math.nan)
    rows = torch.stack([output.get(part, absent).float() for part in PARTS], 1)
    return (torch.cat([rows, output["unit_kl"]], 1) if "unit_kl" in output else rows).detach()


def summarize(rows: Tensor) -> dict[str, float]:
    """Losses are in nats for each reply token, but the reaction head's is for each example."""
    rows = rows.cpu()  # MPS has no float64
    tokens, reconstruction, kl, auxiliary, reaction, prior = rows[:, : len(PARTS)].double().sum(0).tolist()
    figures = {"negative_elbo": (reconstruction + kl) / tokens, "reconstruction": reconstruction / tokens}
    if rows.shape[1] > len(PARTS):
        active = (rows[:, len(PARTS) :].mean(0) > ACTIVE_KL).sum()
        figures.update(kl=kl / tokens, auxiliary=auxiliary / tokens, active_units=int(active))
    if reaction:
        figures["reaction"] = reaction / len(rows)
    if not math.isnan(prior):
        figures["prior_perplexity"] = torch.tensor(prior / tokens).exp().item()
    return figures


def check_figure(name: str, config: ElicitingConfig) -> None:
    """Refuses a figure that validation will not give, which the Trainer would find out only after an epoch."""
    has_latents = getattr(config, "latents", "none") != "none" or getattr(config, "kind", None) == "mojitalk"
    known = ["loss", "negative_elbo", "reconstruction", "prior_perplexity"]
    known += ["kl", "auxiliary", "active_units"] * has_latents + ["reaction"] * bool(config.reaction_loss_weight)
    if name.removeprefix("eval_") not in known:
        raise ValueError(f"--metric_for_best_model is {name}, but this model has only: {', '.join(known)}.")
