"""The layers on top of the backbone: the paper's latent variables, and the predictors of reactions and quality."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional as F

LOG_VARIANCE_BOUND = 8.0
# The latents start out divided by this before the tanh of Eq. 12, which is then nearly linear, and multiplied after.
TANH_HEADROOM = 4.0
REACTION_HEAD_SIZE = 256
# A reply makes sense, invents nothing, and is usable: it does both, and gets the reaction that it was written for.
QUALITIES = ("sense", "grounded", "usable")


@dataclass
class Gaussian:
    """A diagonal Gaussian, always in float32."""

    mean: Tensor
    log_variance: Tensor

    @classmethod
    def from_layer(cls, output: Tensor) -> "Gaussian":
        mean, unbounded = output.float().chunk(2, -1)
        # A soft bound, because a clamp would leave no gradient to come back by.
        return cls(mean, LOG_VARIANCE_BOUND * torch.tanh(unbounded / LOG_VARIANCE_BOUND))

    def sample(self, noise: Tensor | None) -> Tensor:
        """The mean, when there is no noise."""
        return self.mean if noise is None else self.mean + noise * (self.log_variance / 2).exp()

    def kl_to(self, other: "Gaussian") -> Tensor:
        """KL(self ‖ other) for each dimension."""
        log_ratio = self.log_variance - other.log_variance
        return (log_ratio.exp() + (self.mean - other.mean).square() / other.log_variance.exp() - 1 - log_ratio) / 2


class GaussianLayer(nn.Linear):
    """Gives a mean and a log-variance. Its weights start small, so that the KL term does.

    At the usual scale that is hundreds of nats a token, whose gradient damages a pretrained backbone.
    """

    INITIAL_GAIN = 0.1


class LatentHead(nn.Module):
    """Takes the backbone's states in any precision, and computes in its own."""

    def __init__(self, hidden_size: int, latent_size: int, vocab_size: int, single: bool) -> None:
        super().__init__()
        self.single = single
        self.posterior = GaussianLayer(hidden_size, 2 * latent_size)  # Eq. 7
        self.prior = nn.Sequential(  # Eq. 10
            nn.Linear(hidden_size, hidden_size), nn.Tanh(), GaussianLayer(hidden_size, 2 * latent_size)
        )
        self.combination = nn.Linear(hidden_size + latent_size, latent_size, bias=False)  # W_g, Eq. 12
        self.output = nn.Linear(latent_size, vocab_size, bias=False)  # W_o2, Eq. 13
        self.auxiliary = nn.Linear(latent_size, vocab_size, bias=False)  # W_z, Eq. 15

    @torch.no_grad()
    def start_from_codes(self, word_embeddings: Tensor, nats: float) -> None:
        """Starts the layers as a channel that already carries `nats` about each word.

        A word's code c is its row of W_z. The prior starts as N(0, I) and the posterior as N(c, I), which are |c|²/2
        nats apart. By Bayes' rule, z then adds z·c to the word's logit. With the prior's mean it adds nothing.
        """
        size = self.auxiliary.in_features
        projected = (word_embeddings @ torch.randn(word_embeddings.shape[1], size).to(word_embeddings)).float().cpu()
        left, _, right = torch.linalg.svd(projected - projected.mean(0), full_matrices=False)
        codes = F.normalize(left @ right, dim=1)  # whitened, so that every unit has a share; like words stay alike
        self.auxiliary.weight.copy_(codes * (2 * nats) ** 0.5)
        self.output.weight.copy_(self.auxiliary.weight * TANH_HEADROOM)
        # A pretrained state is large enough to saturate the tanh, which would then pass nothing of z.
        self.combination.weight.zero_()[:, -size:] = torch.eye(size) / TANH_HEADROOM
        for parameter in (*self.posterior.parameters(), *self.prior[-1].parameters()):
            parameter.zero_()

    def codes_of(self, words: Tensor) -> Tensor:
        return F.embedding(words, self.auxiliary.weight).float()

    def prior_of(self, states: Tensor, start_states: Tensor) -> Gaussian:
        """A sequential latent depends on its own step's state, and a single one on the state at the reply start."""
        return Gaussian.from_layer(self.prior(self._own(start_states if self.single else states)))

    def posterior_of(self, states: Tensor) -> Gaussian:
        return Gaussian.from_layer(self.posterior(self._own(states)))

    def forward(self, states: Tensor, latents: Tensor) -> Tensor:
        """What the latents add to the backbone's own logits (Eq. 12 and 13)."""
        latents = self._own(latents).expand(*states.shape[:-1], -1)
        return self.output(torch.tanh(self.combination(torch.cat([self._own(states), latents], -1))))

    def auxiliary_logits(self, latents: Tensor, output_bias: Tensor) -> Tensor:
        return self.auxiliary(self._own(latents)) + output_bias

    def _own(self, values: Tensor) -> Tensor:
        return values.to(self.posterior.bias.dtype)


def pool(states: Tensor, lengths: Tensor) -> Tensor:
    """Each reply's mean state beside its last. `states` holds the replies end to end, `lengths` tokens each."""
    reply = torch.repeat_interleave(lengths)
    total = states.new_zeros(len(lengths), states.shape[1], dtype=torch.float32).index_add(0, reply, states.float())
    return torch.cat([total / lengths[:, None], states[lengths.cumsum(0) - 1].float()], -1)


class ReactionHead(nn.Module):
    """p(reaction | context, reply), from states that have seen neither the label nor the next utterance."""

    def __init__(self, hidden_size: int, reactions: int) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(2 * hidden_size)
        self.hidden = nn.Linear(2 * hidden_size, REACTION_HEAD_SIZE)
        self.classifier = nn.Linear(REACTION_HEAD_SIZE, reactions)

    @torch.no_grad()
    def relabel(self, known: Sequence[str], wanted: Sequence[str]) -> None:
        old, new = self.classifier, nn.Linear(REACTION_HEAD_SIZE, len(wanted)).to(self.classifier.weight)
        for row, label in enumerate(wanted):
            if label in known:
                new.weight[row], new.bias[row] = old.weight[known.index(label)], old.bias[known.index(label)]
        self.classifier = new

    def forward(self, pooled: Tensor) -> Tensor:
        normalized = self.norm(pooled.to(self.norm.weight.dtype))
        return self.classifier(F.gelu(self.hidden(normalized))).float()


class QualityHead(nn.Module):
    """The log-odds of each of a reply's `QUALITIES`, from the reaction head's input."""

    def __init__(self, hidden_size: int) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(2 * hidden_size, elementwise_affine=False)
        self.classifier = nn.Linear(2 * hidden_size, len(QUALITIES))

    def forward(self, pooled: Tensor) -> Tensor:
        return self.classifier(self.norm(pooled.to(self.classifier.weight.dtype))).float()
