"""The two memories of the Emotional Chatting Machine (Zhou et al., 2018)."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional as F

# ECM takes its emotion words from a lexicon. A user's labels have none, so they come from the corpus.
EMOTION_WORD_SHARE = 0.05


def emotion_words(replies: Sequence[Sequence[int]], labels: Sequence[int], vocab_size: int) -> Tensor:
    """Marks the tokens whose presence in a reply depends most on its label, by chi-squared."""
    observed = torch.zeros(max(labels) + 1, vocab_size)
    for reply, label in zip(replies, labels, strict=True):
        observed[label, list(set(reply))] += 1
    expected = observed.sum(1, keepdim=True) * observed.sum(0) / observed.sum()
    chi_squared = ((observed - expected).square() / (expected + 1)).sum(0)  # + 1: one sighting proves nothing
    chosen = chi_squared.topk(max(1, round(EMOTION_WORD_SHARE * vocab_size))).indices
    return torch.zeros(vocab_size, dtype=torch.bool).index_fill(0, chosen, True)


class InternalMemory(nn.Module):
    """An emotion state that the decoder reads from, and uses up as it writes."""

    def __init__(self, reactions: int, size: int, hidden_size: int) -> None:
        super().__init__()
        self.initial = nn.Embedding(reactions, size)
        self.read_gate = nn.Linear(3 * hidden_size, size)
        self.write_gate = nn.Linear(hidden_size, size)

    def read(self, memory: Tensor, word: Tensor, state: Tensor, attended: Tensor) -> Tensor:
        return memory * self.read_gate(torch.cat([word, state, attended], -1)).sigmoid()

    def write(self, memory: Tensor, state: Tensor) -> Tensor:
        return memory * self.write_gate(state).sigmoid()


class ExternalMemory(nn.Module):
    """Chooses between emotion words and generic words, each kind with a softmax of its own."""

    def __init__(self, hidden_size: int, vocab_size: int) -> None:
        super().__init__()
        self.selector = nn.Linear(hidden_size, 1)
        self.is_emotion_word = nn.Buffer(torch.zeros(vocab_size, dtype=torch.bool))

    def forward(self, states: Tensor, logits: Tensor) -> Tensor:
        choice, emotional = self.selector(states).float(), self.is_emotion_word
        emotion = F.logsigmoid(choice) - logits[..., emotional].logsumexp(-1, keepdim=True)
        generic = F.logsigmoid(-choice) - logits[..., ~emotional].logsumexp(-1, keepdim=True)
        return logits + torch.where(emotional, emotion, generic)

    def selection_loss(self, states: Tensor, targets: Tensor) -> Tensor:
        choice = self.selector(states)[:, 0].float()
        return F.binary_cross_entropy_with_logits(choice, self.is_emotion_word[targets].float(), reduction="none")
