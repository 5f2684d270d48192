"""A checkpoint's model card. It names no local path, and quotes nothing from the corpus but its labels."""

import re
from typing import Any

from huggingface_hub import ModelCardData

from .configuration_emoelicitor import TASK


def as_markdown_text(text: str) -> str:
    return re.sub(r"([\\`*_\[\]<>|&~$])", r"\\\1", " ".join(text.split()))


def with_repository(card: str, repo_id: str) -> str:
    """Points the usage snippet at the repository."""
    return re.sub(f'(pipeline\\("{TASK}", model=)"[^"]*"', f'\\1"{repo_id}"', card)


def model_card(config: Any, training: str = "") -> str:
    """`training` is Markdown about the run."""
    is_baseline = config.model_type != "emoelicitor"
    variant = f"the paper's {config.kind} baseline" if is_baseline else f"`latents={config.latents!r}`"
    origin = config.base_model or "a local checkpoint or random weights"
    metadata = ModelCardData(library_name="transformers", base_model=config.base_model, tags=["emoelicitor", TASK])
    # A baseline's code does not travel with it.
    imports = "import modeling_emoelicitor\n" * is_baseline + "from transformers import pipeline"
    return f"""---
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
- Started from: {origin}
{training}
The model can aim at any of its reactions, unpleasant ones too. It is no counsellor, and its probabilities are a guess.
"""
