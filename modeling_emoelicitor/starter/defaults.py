"""How the starter decodes. These settings stand apart from its weights, so that they can change without them."""

from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Defaults:
    steering: dict[str, Any]
    label_words: dict[str, str]
    banned_words: list[str]

    def give_to(self, model: Any, tokenizer: Any) -> None:
        model.config.steering = self.steering
        tokenizer.set_label_words(self.label_words)
        forms = [form for word in self.banned_words for form in (word, word.capitalize(), word.upper())]
        model.generation_config.bad_words_ids = [
            tokenizer.encode(space + form, add_special_tokens=False) for form in forms for space in (" ", "")
        ]


# docs/results.md says how they were chosen.
STARTER_DEFAULTS = Defaults(
    steering={
        "num_candidates": 32,
        "guidance_scale": 1,
        "temperature": 0.7,
        # The head is surest of replies that exaggerate its written examples, such as tall tales for surprise. In real
        # talk these reactions come mixed, and follow replies with something at stake.
        "undertones": {
            "anger": {"happiness": -0.5},
            "disgust": {"anger": 0.5},
            "sadness": {"anger": 0.25},
            "surprise": {"sadness": 0.25, "anger": 0.125},
        },
    },
    label_words={"anger": "rage", "surprise": "shocking news"},
    # The training text has none of these, but the backbone reaches for them to insult or to shock.
    banned_words=[
        *("asshole", "bastard", "bitch", "cunt", "fag", "fuck", "fucking", "retard", "shit", "slut", "whore"),
        *("porn", "pornography"),
    ],
)
