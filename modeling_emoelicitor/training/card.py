"""The model card of a training run."""

import re
from pathlib import Path
from typing import Any

from huggingface_hub import ModelCard, ModelCardData

from ..configuration_emoelicitor import TASK

FIGURES = {
    "eval_negative_elbo": "Negative ELBO, nats a token",
    "eval_prior_perplexity": "Perplexity with the prior's mean",
    "eval_kl": "KL, nats a token",
    "eval_active_units": "Active latent units",
    "eval_reaction": "Log-loss of the predicted reaction",
}


def as_markdown_text(text: str) -> str:
    return re.sub(r"([!-/:-@\[-`{-~])", r"\\\1", " ".join(text.split()))


def model_card(trainer: Any, config: Any, name: str) -> ModelCard:
    """Names no local path, and quotes nothing from the corpus but its labels."""
    source = config.name_or_path or config.text_config.name_or_path
    base_model = source if source and not Path(source).exists() else None
    origin = base_model or f"a local {config.text_config.model_type} model" if source else "scratch"
    rows = trainer.train_dataset
    corpus = getattr(getattr(rows, "info", None), "dataset_name", None)
    evaluations = [entry for entry in trainer.state.log_history if "eval_negative_elbo" in entry]
    kept = trainer.state.best_global_step if trainer.args.load_best_model_at_end else trainer.state.global_step
    figures = next((entry for entry in evaluations if entry["step"] == kept), {})
    table = "".join(f"| {title} | {figures[key]:.4g} |\n" for key, title in FIGURES.items() if key in figures)
    metadata = ModelCardData(library_name="transformers", base_model=base_model, tags=["emoelicitor", TASK])
    return ModelCard(f"""---
{metadata.to_yaml()}
---

# {as_markdown_text(name)}

An [EmoElicitor](https://www.ijcai.org/proceedings/2020/503) model: given a conversation and the reaction that the other
person should have, it writes a reply.

```python
from transformers import pipeline

elicit = pipeline("{TASK}", model={name!r}, trust_remote_code=True)
print(elicit("I failed my driving test again.", reaction={config.reactions[0]!r}))
```

- Reactions: {", ".join(map(as_markdown_text, config.reactions))}
- Trained from {origin}, with latents set to `{config.latents}`
- Data: {len(rows or [])} rows of {as_markdown_text(corpus or "an unnamed corpus")}; its terms may bind these weights
- {trainer.state.global_step} steps of {trainer.get_total_train_batch_size(trainer.args)} examples, at a learning rate \
of {trainer.args.learning_rate:g}

{"| On the validation rows | |" if table else ""}
{"|---|---|" if table else ""}
{table}
The model can aim at any of its reactions, unpleasant ones too. It is no counsellor, and its probabilities are a guess.
""")
