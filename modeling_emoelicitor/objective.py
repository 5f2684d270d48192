"""The loss: equations 5 to 18 of the paper, what the "budget" recipe adds, and the reaction head's cross-entropy."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import torch
from torch import Tensor
from torch.nn import functional as F
from transformers import Cache
from transformers.utils import ModelOutput

from .branches import Sections
from .configuration_emoelicitor import ElicitingConfig
from .heads import pool

if TYPE_CHECKING:
    from .modeling_emoelicitor import EmoElicitorModel


@dataclass
class EmoElicitorOutput(ModelOutput):
    """Without `labels`: `logits` and `cache`. With them: the loss and its parts.

    Args:
        loss: The weighted sum of the parts, for each reply token.
        reconstruction_loss: Each example's -log p(reply), with latents from the posterior (Eq. 17).
        kl_loss: Each example's KL divergence (Eq. 18).
        auxiliary_loss: Each example's auxiliary or bag-of-words loss (Eq. 16).
        reaction_loss: Each example's -log p(reaction | context, reply).
        prior_loss: Each example's -log p(reply) with the prior's mean, as generation has it. The paper's recipe
            gives it only in eval mode.
        reply_lengths: Each example's number of reply tokens.
        token_kl: (examples, length): the KL divergence at each reply token.
        unit_kl: (examples, latent size): the KL divergence in each latent unit, averaged over the example's latents.
        unit_peak_kl: Likewise, but at the latent where it is highest.
    """

    loss: Tensor | None = None
    logits: Tensor | None = None
    cache: Cache | None = None
    reconstruction_loss: Tensor | None = None
    kl_loss: Tensor | None = None
    auxiliary_loss: Tensor | None = None
    reaction_loss: Tensor | None = None
    prior_loss: Tensor | None = None
    reply_lengths: Tensor | None = None
    token_kl: Tensor | None = None
    unit_kl: Tensor | None = None
    unit_peak_kl: Tensor | None = None


def loss_parts(
    model: "EmoElicitorModel",
    input_ids: Tensor,
    types: Tensor,
    sections: Sections,
    reaction_ids: Tensor | None,
    latent_noise: Tensor | None,
) -> dict[str, Tensor]:
    config, head = model.config, model.latent_head
    targets = input_ids[sections.reply]  # the replies end to end, as every per-token value below
    lengths = sections.reply.sum(-1)
    example = torch.repeat_interleave(lengths)

    def per_example(values: Tensor, owner: Tensor = example) -> Tensor:
        return values.new_zeros(len(lengths), *values.shape[1:]).index_add(0, owner, values)

    def token_loss(logits: Tensor) -> Tensor:
        return per_example(F.cross_entropy(logits.float(), targets, reduction="none"))

    keep_label: Tensor | bool = True
    if model.training and config.label_dropout:
        keep_label = torch.rand(len(lengths), 1, device=lengths.device) >= config.label_dropout
    sequential = config.latents == "sequential"
    reads = {"decoder": (sections.prior(keep_label), sections.predicting)}
    if head is not None:
        reads["posterior"] = (sections.posterior(), sections.reply if sequential else sections.start)
    predicts_reaction = model.reaction_head is not None and reaction_ids is not None
    if predicts_reaction and config.reaction_layer is None:
        reads["label_free"] = sections.label_free()
    states = dict(zip(reads, model.read_branches(input_ids, types, sections, list(reads.values())), strict=True))
    if predicts_reaction and config.reaction_layer is not None:
        states["label_free"] = model.read_without_label(input_ids, types, sections, config.reaction_layer)

    zeros = torch.zeros(len(lengths), device=lengths.device)
    parts = {"reply_lengths": lengths, "kl_loss": zeros, "auxiliary_loss": zeros, "reaction_loss": zeros}
    if model.reaction_head is not None and "label_free" in states:
        logits = model.reaction_head(pool(states["label_free"], lengths))
        parts["reaction_loss"] = F.cross_entropy(logits, reaction_ids, reduction="none")  # type: ignore[arg-type]
    decoder = states["decoder"]
    word_logits = model.word_logits(decoder)
    if head is None:
        likelihood = token_loss(word_logits)
        return {**parts, "reconstruction_loss": likelihood, "prior_loss": likelihood}

    # A single latent belongs to the first reply token, and the others repeat it.
    has_latent = sections.reply if sequential else sections.start.roll(1, -1)
    owner = has_latent.nonzero()[:, 0]
    latent_of_token = has_latent[sections.reply].cumsum(0) - 1
    posterior = head.posterior_of(states["posterior"])
    if config.has_kl_budget:  # each latent is moved by the codes of the words that it is for
        posterior.mean = posterior.mean.index_add(0, latent_of_token, head.codes_of(targets))
    prior = head.prior_of(decoder, decoder[sections.start[sections.predicting]])
    noise = torch.randn_like(posterior.mean) if latent_noise is None else latent_noise[has_latent]
    latents = posterior.sample(noise)[latent_of_token]
    kl = posterior.kl_to(prior)
    unit_kl = per_example(kl, owner)
    parts.update(
        reconstruction_loss=token_loss(word_logits + head(decoder, latents)),
        auxiliary_loss=token_loss(head.auxiliary_logits(latents, model.output_bias)),
        kl_loss=unit_kl.sum(-1),
        token_kl=kl.new_zeros(input_ids.shape).masked_scatter(has_latent, kl.sum(-1)),
        unit_kl=unit_kl / has_latent.sum(-1, keepdim=True),
        unit_peak_kl=torch.zeros_like(unit_kl).scatter_reduce(0, owner[:, None].expand_as(kl), kl.detach(), "amax"),
    )
    if config.has_kl_budget or not model.training:
        parts["prior_loss"] = token_loss(word_logits + head(decoder, prior.mean[latent_of_token]))
    return parts


def with_total(
    parts: dict[str, Tensor], config: ElicitingConfig, kl_weight: float, reply_tokens: Tensor | int | None
) -> EmoElicitorOutput:
    """`reply_tokens` counts the whole update's, so that accumulation and more processes change nothing."""
    regularizer = kl_weight * parts["kl_loss"]
    if config.has_kl_budget:
        # A nat saves at most 1 + α in the other terms, so beyond the budget none is worth its price. The budget is
        # each example's own, which keeps an update the same however its examples are batched.
        excess = F.relu(parts["kl_loss"] - config.kl_budget * parts["reply_lengths"])
        regularizer = (kl_weight + 1 + config.auxiliary_weight) * excess + parts["prior_loss"]
    total = (
        parts["reconstruction_loss"]
        + regularizer
        + config.auxiliary_weight * parts["auxiliary_loss"]
        + config.reaction_loss_weight * parts["reaction_loss"]
    )
    tokens = parts["reply_lengths"].sum() if reply_tokens is None else reply_tokens
    return EmoElicitorOutput(loss=total.sum() / tokens, **parts)  # type: ignore[arg-type]
