"""Makes the reaction head's probabilities match how often reactions occur in held-out rows."""

from collections.abc import Sequence

import torch

from ..base import ElicitingModel
from ..ranking import read_replies
from ..tokenization_emoelicitor import EmoElicitorTokenizer
from .collator import EmoElicitorCollator, Row

# A Gaussian prior around "no change", so that a handful of rows cannot make the head certain.
PRIOR_PRECISION = 2.0


def fit_calibration(logits: torch.Tensor, labels: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    """The scale, and the shift of each label, that give `logits` the least log-loss."""
    changes = torch.zeros(1 + logits.shape[1], dtype=torch.float64, requires_grad=True)
    optimizer = torch.optim.LBFGS([changes], max_iter=200, line_search_fn="strong_wolfe")

    def loss() -> torch.Tensor:
        optimizer.zero_grad()
        value = torch.nn.functional.cross_entropy(logits * changes[0].exp() + changes[1:], labels, reduction="sum")
        value = value + PRIOR_PRECISION / 2 * changes.square().sum()
        value.backward()
        return value

    optimizer.step(loss)
    return changes[0].detach().exp(), changes[1:].detach()


def calibrate(
    model: ElicitingModel, tokenizer: EmoElicitorTokenizer, rows: Sequence[Row], label_names: Sequence[str] | None
) -> None:
    """Folds the calibration into the head's last layer. `label_names` name the rows' reactions, if they are numbers."""
    collator = EmoElicitorCollator(tokenizer, model.config, label_names)
    examples = [
        (context, row["response"], tokenizer.reactions.index(collator.reaction(row)))
        for row, context in ((row, collator.context(row)[0]) for row in rows)
        # `predict` would refuse a reply that the backbone cannot hold.
        if len(tokenizer.encode_example(context, row["response"])["input_ids"]) <= model.config.max_positions
    ]
    if examples and model.reaction_head is not None:
        contexts, replies, labels = zip(*examples, strict=True)
        probabilities = read_replies(model.eval(), tokenizer, contexts, replies).probabilities
        fold_calibration(model.reaction_head.classifier, probabilities.clamp(min=1e-30).log(), torch.tensor(labels))


def fold_calibration(classifier: torch.nn.Linear, logits: torch.Tensor, labels: torch.Tensor) -> None:
    scale, shift = fit_calibration(logits.detach().cpu().double(), labels.cpu())
    with torch.no_grad():
        classifier.weight.mul_(scale.item())
        classifier.bias.mul_(scale.item()).add_(shift.to(classifier.bias.dtype).to(classifier.bias.device))
