"""Training: the collator, the KL schedule and a Trainer subclass."""

from .arguments import EmoElicitorTrainingArguments
from .collator import EmoElicitorCollator
from .corpus import load_corpus
from .lora import add_lora
from .schedule import kl_weight
from .trainer import EmoElicitorTrainer

__all__ = [
    "EmoElicitorCollator",
    "EmoElicitorTrainer",
    "EmoElicitorTrainingArguments",
    "add_lora",
    "kl_weight",
    "load_corpus",
]
