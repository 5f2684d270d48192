"""Makes the reaction head's probabilities match how often reactions occur in held-out rows."""

from collections.abc import Mapping, Sequence
from typing import Any

import torch

from ..conversation import as_conversation
from ..ranking import read_replies

# A Gaussian prior around "no change", so that a handful of rows cannot make the head certain.
PRIOR_PRECISION = 2.0


def fit_calibration(logits: torch.Tensor, labels: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    """The scale, and the shift of each label, that give `logits` the least log-loss."""
    changes = torch.zeros(1 + logits.shape[1], dtype=torch.float64, requires_grad=True)
    optimizer = torch.optim.LBFGS([changes], max_iter=200, line_search_fn="strong_wolfe")

    def loss() -> Any:
        optimizer.zero_grad()
        value = torch.nn.functional.cross_entropy(logits * changes[0].exp() + changes[1:], labels, reduction="sum")
        value = value + PRIOR_PRECISION / 2 * changes.square().sum()
        value.backward()
        return value

    optimizer.step(loss)
    return changes[0].detach().exp(), changes[1:].detach()


def calibrate(model: Any, tokenizer: Any, rows: Sequence[Mapping[str, Any]], label_names: Sequence[str]) -> None:
    """Folds the calibration into the head's last layer. `rows` give their reaction as an index of `label_names`."""
    contexts = [tokenizer.encode_context(as_conversation(row["context"])) for row in rows]
    reading = read_replies(model.eval(), tokenizer, contexts, [row["response"] for row in rows])
    reactions = [tokenizer.resolve_reaction(label_names[row["reaction"]]) for row in rows]
    labels = torch.tensor([tokenizer.reactions.index(reaction) for reaction in reactions])
    fold_calibration(model.reaction_head.classifier, reading.probabilities.clamp(min=1e-30).log(), labels)


def fold_calibration(classifier: torch.nn.Linear, logits: torch.Tensor, labels: torch.Tensor) -> None:
    scale, shift = fit_calibration(logits.detach().double().cpu(), labels.cpu())
    with torch.no_grad():
        classifier.weight.mul_(scale.item())
        classifier.bias.mul_(scale.item()).add_(shift.to(classifier.bias))
