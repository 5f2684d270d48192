"""Fits the starter's two heads to model-rated replies. The backbone only reads them, and is not changed.

python recipes/starter/train_starter.py --output modeling_emoelicitor/starter/heads.safetensors
"""

import argparse
import json
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import save_file
from torch import Tensor, nn
from torch.nn import functional as F
from tqdm import tqdm

from modeling_emoelicitor import EmoElicitorPipeline, as_conversation
from modeling_emoelicitor.heads import QUALITIES, QualityHead, ReactionHead
from modeling_emoelicitor.starter import STARTER, trained_heads, untrained

DATA = [Path(__file__).with_name(name) for name in ("sampled_replies.jsonl", "written_replies.jsonl")]
# The penalties on squared weights, beside the summed loss. They were chosen by cross-validation over conversations.
REACTION_PENALTY, QUALITY_PENALTY = 600.0, 500.0
# Written replies fail in cruder ways than the backbone's own, so they count for less in the quality head.
WRITTEN_WEIGHT = 0.2

Row = dict[str, Any]


def read_rows(paths: Sequence[Path]) -> list[Row]:
    return [json.loads(line) for path in paths for line in path.read_text(encoding="utf-8").splitlines()]


def head_inputs(elicit: EmoElicitorPipeline, rows: Sequence[Row]) -> Tensor:
    """What the heads are given when the pipeline reads each reply."""
    inputs: list[Tensor] = []
    with elicit.model.get_submodule("reaction_head").register_forward_pre_hook(lambda _, given: inputs.extend(given)):
        for row in tqdm(rows, "Reading"):
            elicit.predict(as_conversation(row["context"], row["system"]), [item["reply"] for item in row["replies"]])
    return torch.cat(inputs).cpu()


def logistic_regression(
    inputs: Tensor, targets: Tensor, outputs: int, loss: Callable[..., Tensor], penalty: float, shares: Tensor | int = 1
) -> tuple[Tensor, Tensor]:
    """The weights and biases for `inputs` as they are. The penalty applies to those for standardised inputs.

    `shares` multiply the losses.
    """
    mean, deviation = inputs.mean(0), inputs.std(0)
    standard = (inputs - mean) / deviation
    weight, bias = torch.zeros(outputs, inputs.shape[1], requires_grad=True), torch.zeros(outputs, requires_grad=True)
    optimizer = torch.optim.LBFGS([weight, bias], max_iter=60, line_search_fn="strong_wolfe")

    def objective() -> Tensor:
        optimizer.zero_grad()
        total = (
            shares * loss(F.linear(standard, weight, bias), targets, reduction="none")
        ).sum() + penalty * weight.square().sum()
        total.backward()
        return total

    optimizer.step(objective)
    scaled = weight.detach() / deviation
    return scaled, bias.detach() - scaled @ mean


def qualities_of(item: Row, wanted: str | None) -> list[float]:
    """A written reply has no `wanted` reaction but the one that it gets."""
    usable = item["sense"] and item["grounded"] and wanted in (None, item["reaction"])
    return [float((item | {"usable": usable})[name]) for name in QUALITIES]


def fit_heads(reaction_head: ReactionHead, quality_head: QualityHead, inputs: Tensor, rows: Sequence[Row]) -> None:
    replies = [(row, item) for row in rows for item in row["replies"]]
    reactions = torch.tensor([list(STARTER.aims).index(item["reaction"]) for _, item in replies])
    qualities = torch.tensor([qualities_of(item, row.get("wanted")) for row, item in replies])
    shares = torch.tensor([[1.0 if "wanted" in row else WRITTEN_WEIGHT] for row, _ in replies])
    normalized, count = F.layer_norm(inputs, inputs.shape[1:]), reaction_head.classifier.out_features
    weight, bias = logistic_regression(normalized, reactions, count, F.cross_entropy, REACTION_PENALTY)
    quality = logistic_regression(
        normalized, qualities, len(QUALITIES), F.binary_cross_entropy_with_logits, QUALITY_PENALTY, shares
    )
    quality_head.classifier.load_state_dict(dict(zip(("weight", "bias"), quality, strict=True)))
    # gelu(x) - gelu(-x) = x, so two hidden units for each reaction give the linear model. The others stay random,
    # for fine-tuning to use.
    with torch.no_grad():
        reaction_head.hidden.weight[: 2 * count] = torch.cat([weight, -weight])
        reaction_head.hidden.bias[: 2 * count] = torch.cat([bias, -bias])
        nn.init.zeros_(reaction_head.classifier.weight)
        reaction_head.classifier.weight[:, : 2 * count] = torch.cat([torch.eye(count), -torch.eye(count)], 1)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--data", type=Path, nargs="+", default=DATA, help="Files of rated replies.")
    parser.add_argument("--output", type=Path, required=True, help="The file of weights to write.")
    arguments = parser.parse_args()
    rows = read_rows(arguments.data)
    torch.manual_seed(0)
    model, tokenizer = untrained()
    inputs = head_inputs(EmoElicitorPipeline(model, tokenizer, dtype="auto"), rows)
    heads: Any = trained_heads(model).cpu()
    fit_heads(heads.reaction_head, heads.quality_head, inputs, rows)
    save_file(heads.state_dict(), arguments.output)


if __name__ == "__main__":
    main()
