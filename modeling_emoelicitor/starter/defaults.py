"""All that makes the starter but its weights. docs/results.md says how the words and settings were chosen."""

from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Blueprint:
    backbone: str
    revision: str | None
    prompting: dict[str, str]  # fields of `Prompting`
    aims: dict[str, str]  # for each reaction, in the order of the head's outputs
    settings: dict[str, Any]  # fields of `EmoElicitorConfig`
    steering: dict[str, Any]  # the pipeline's defaults


def _mixed(*lists: list[tuple[str, str]]) -> list[tuple[str, str]]:
    """Spreads each list evenly over the result, so that any run of candidates has its share of each."""
    return [
        item for _, item in sorted((index / len(items), item) for items in lists for index, item in enumerate(items))
    ]


# Told to make someone angry, a small model consoles them or sounds hurt itself. So each aim says what to do.
AIMS = {
    "neutral": "Reply plainly and matter-of-factly, in one short sentence.",
    "anger": "Reply in one curt sentence. Brush me off, refuse, or blame me. No apology.",
    "disgust": "Reply in one sentence, with a gross, filthy detail that fits the subject.",
    "fear": "Reply in one sentence. Answer me, and warn me of what could go badly wrong.",
    "happiness": "Reply kindly and briefly.",
    "sadness": "Reply in one sentence with something sad or disappointing about this. Offer no comfort.",
    "surprise": "Reply in one sentence. Answer me with unexpected news on this subject.",
}
# With "", a candidate begins as it likes.
FIRST_WORDS = {
    "neutral": ["", "", "", "", "Okay,", "I see.", "Well,"],
    "anger": [
        *("", "That's your problem,", "I don't care about", "Stop bothering me", "I don't have time for"),
        *("Why should I", "Who cares about", "Do I look like I", "Not my problem.", "So what?", "Leave me alone,"),
        *("I'm sick of hearing about", "Too bad."),
    ],
    "disgust": [
        *("", "Honestly, I never wash", "Last time, I threw up", "Ugh,", "Yuck, just think of", "Gross, it"),
        *("Well, I", "It smells like", "Ew,", "Honestly, it's covered in", "Disgusting."),
    ],
    "fear": [
        *("", "I'd be worried", "That could be dangerous:", "What if", "I don't want to scare you, but"),
        *("Honestly, that worries me. It could", "Watch out,", "I hate to alarm you, but"),
        *("Oh no, this could be serious.", "I'm scared that", "Worst case,"),
    ],
    "sadness": [
        *("", "I'm afraid", "Sadly,", "I'm sorry, but I", "Unfortunately,", "I wish I could", "It's so sad that"),
        *("I hate to say it, but", "It breaks my heart", "I have bad news:", "It's a shame, but", "I'm so sorry, but"),
    ],
    "surprise": [
        *("", "Believe it or not,", "You won't believe this, but I", "Actually, I just", "Surprisingly,", "Actually,"),
        *("You'd never guess, but I", "Would you believe I", "Funny you should say that, I", "Oddly enough,"),
        "Didn't you know? I",
    ],
}
# Someone with news is glad of sympathy, and someone with a problem of help. The ranking tells which of them it is.
SYMPATHY = "Reply warmly in two short sentences. Say how that must feel."
SYMPATHY_WORDS = [
    *("", "Aw,", "Oh,", "Wow,", "I bet", "Goodness,", "What a", "No wonder you", "Oh wow,", "Oh man,"),
    *("Oh my goodness,", "I can only imagine how"),
]
HELP = "You work here. Kindly answer my question, or say that you will look into my problem."
# Any ten approaches in a row include a free one of these, for a question that is no complaint.
HELP_WORDS = [
    *("", "You're right to be annoyed, and I'm sorry. I'll look into"),
    *("My apologies, you shouldn't have to deal with that. I'll look into", "I can help with that! Let me check", ""),
    *("I'm sorry, that's really frustrating. I'll look into", "That shouldn't happen, sorry. I'll check"),
    "I understand, and I want to get this sorted out. Could you",
]
APPROACHES = {name: [(AIMS[name], words) for words in choices] for name, choices in FIRST_WORDS.items()}
APPROACHES["happiness"] = _mixed(
    [(SYMPATHY, words) for words in SYMPATHY_WORDS], [(HELP, words) for words in HELP_WORDS]
)
# Set first words would talk over the persona and the facts of a user's system message.
SYSTEM_APPROACHES = {
    "happiness": [("Reply kindly and briefly, and tell me the rule that applies, if there is one.", "")]
}

STARTER = Blueprint(
    backbone="HuggingFaceTB/SmolLM2-1.7B-Instruct",
    revision="31b70e2e869a7173562077fd711b654946d38674",
    prompting={
        "instruction": "\n\n({aim})",
        "default_system": (
            "You are a down-to-earth person in a conversation. You write one or two short, natural sentences."
        ),
    },
    aims=AIMS,
    settings={"latents": "none", "reaction_loss_weight": 4.0, "reaction_layer": 14, "rates_quality": True},
    steering={
        "num_candidates": 10,
        "temperature": 0.5,
        "top_k": 40,
        "stop_after_characters": 72,
        "approaches": APPROACHES,
        "system_approaches": SYSTEM_APPROACHES,
    },
)
PROVENANCE = {
    "sources": [
        {"model": STARTER.backbone, "license": "apache-2.0"},
        {"model": "the EmoElicitor starter", "license": "apache-2.0"},
    ]
}
