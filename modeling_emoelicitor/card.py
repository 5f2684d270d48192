"""A checkpoint's model card. It names no path and no corpus of the user's, and quotes nothing but the labels."""

import re
from collections.abc import Sequence
from pathlib import Path

from huggingface_hub import ModelCardData

from .configuration_emoelicitor import TASK, ElicitingConfig
from .provenance import Source, binding_licenses, license_of, sources_of
from .repository import CARD, marked, refreshed

FIGURES = {
    "negative_elbo": "Negative ELBO, nats a token",
    "prior_perplexity": "Perplexity with the prior's mean",
    "kl": "KL, nats a token",
    "active_units": "Active latent units",
    "reaction": "Log-loss of the predicted reaction, before calibration",
}
# The text of a card of format 1, which had no mark to tell it from an edited one.
FORMAT_1_CARD = (
    r'# EmoElicitor\n\nGiven a conversation .*\n"EmoElicitor: .*\n\n```python\n[^`]*```'
    r"(\n(- (Reactions|Variant|Started from|Data|Training): .*|\|.*)?)*\nThe model can aim .* are a guess\."
)


def as_markdown_text(text: str) -> str:
    return re.sub(r"([\\`*_\[\]<>|&~$])", r"\\\1", " ".join(text.split()))


def with_repository(card: str, repo_id: str) -> str:
    """Points the usage example at the repository."""
    return re.sub(f'(pipeline\\("{TASK}", model=)"[^"]*"(?=, trust_remote_code)', f'\\1"{repo_id}"', card, count=1)


def fixed_metadata(config: ElicitingConfig) -> list[str]:
    """The keys that an edited card cannot change."""
    return ["license"] if binding_licenses(config) else []


def card_for(config: ElicitingConfig, folder: str | Path, tags: Sequence[str] = ()) -> str:
    """The card of the checkpoint in `folder`, with whatever its user has written there."""
    path = Path(folder, CARD)
    try:
        old = path.read_text(encoding="utf-8-sig") if path.exists() else ""
    except UnicodeDecodeError:
        raise ValueError(f"{path} is not UTF-8 text.") from None
    # Cards of format 1 named the corpus's folder, and gave the backbone as the only origin.
    old = re.sub(r"^(- Data: \d+ rows) of .*, whose terms may bind these weights$", r"\1", old, flags=re.M)
    old = re.sub(r"^- Started from: .*\n", lambda _: origin(config), old, flags=re.M)
    return refreshed(old, model_card(config, tags), fixed_metadata(config))


def model_card(config: ElicitingConfig, tags: Sequence[str] = ()) -> str:
    is_baseline = config.model_type != "emoelicitor"
    variant = f"the paper's {config.kind} baseline" if is_baseline else f"`latents={config.latents!r}`"
    metadata = ModelCardData(
        library_name="transformers",
        license=license_of(config),
        base_model=config.base_model,
        tags=["emoelicitor", TASK, *tags],
    )
    # A baseline's code does not travel with it.
    imports = "import modeling_emoelicitor\n" * is_baseline + "from transformers import pipeline"
    return marked(f"""---
{metadata.to_yaml()}
---

# EmoElicitor

Given a conversation and the reaction that the other person should have, this model writes a reply. It follows
"EmoElicitor: An Open Domain Response Generation Model with User Emotional Reaction Awareness" (IJCAI 2020).

```python
{imports}

elicit = pipeline("{TASK}", model=".", trust_remote_code=True)
print(elicit("I am so tired", reaction={config.reactions[0]!r}))
```

- Reactions: {", ".join(map(as_markdown_text, config.reactions))}
- Variant: {variant}
{origin(config)}{_validation_table(config)}
The model can aim at any of its reactions, unpleasant ones too. It is no counsellor, and its probabilities are a guess.

""")


def origin(config: ElicitingConfig) -> str:
    steps = "".join(f"  - {_described(source)}\n" for source in sources_of(config))
    binding = as_markdown_text(" and ".join(binding_licenses(config)))
    terms = f"- The terms of {binding} pass to these weights, and to models fine-tuned from them.\n" if binding else ""
    return (steps and f"- Made from, oldest first:\n{steps}") + terms


def _described(source: Source) -> str:
    name = source.get("model") or source.get("corpus") or ("a local model" if "model" in source else "a corpus")
    text = as_markdown_text(f"{name} ({source.get('license') or 'no licence recorded'})")
    run = source.get("run", {})
    text += f": {run['rows']} rows" if run.get("rows") else ""
    if "steps" in run:
        text += f"; {run['steps']} steps of {run['batch_size']} examples"
        text += f", at a learning rate of {run['options']['learning_rate']:g}"
    return text


def _validation_table(config: ElicitingConfig) -> str:
    figures = next(reversed(sources_of(config)), {}).get("run", {}).get("validation", {})
    rows = "".join(f"| {title} | {figures[key]:.4g} |\n" for key, title in FIGURES.items() if key in figures)
    return rows and f"\n| On the validation rows | |\n|---|--:|\n{rows}"
