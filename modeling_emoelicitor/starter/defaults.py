"""All that makes the starter but its weights. docs/results.md says how the words and settings were chosen."""

from dataclasses import dataclass
from typing import Any

Way = tuple[str, ...]  # the fields of an `Approach`


@dataclass(frozen=True)
class Blueprint:
    backbone: str
    revision: str | None
    prompting: dict[str, str]  # fields of `Prompting`
    aims: dict[str, str]  # for each reaction, in the order of the head's outputs
    settings: dict[str, Any]  # fields of `EmoElicitorConfig`
    steering: dict[str, Any]  # the pipeline's defaults


def _mixed(*lists: list[Way]) -> list[Way]:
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
        *("", "That's your problem,", "I don't care about", "Stop bothering me about", "Why should I"),
        *("Who cares about", "Do I look like I", "I'm sick of hearing about", "Quit pestering me about"),
        *(
            "Nobody cares about your",
            "It's your own fault",
            "Don't waste my time with",
            "I have better things to do than",
        ),
        *(
            "Enough about",
            "I couldn't care less about",
            "Too bad, you",
            "Leave me alone with your",
            "Quit whining about",
        ),
    ],
    "disgust": [
        *("", "Honestly, I never wash", "Ugh,", "Yuck, just think of", "Gross, it", "It smells like", "Ew,"),
        *("Ugh, last time I", "Yuck,", "Eww, imagine", "Blech,", "Oh gross, the", "Just imagine the", "Yikes, the"),
    ],
    "fear": [
        *("", "I'd be worried", "That could be dangerous:", "What if", "I don't want to scare you, but"),
        *("Honestly, that worries me. It could", "Watch out,", "I hate to alarm you, but", "I'm scared that"),
        *("Oh no, this could be serious.", "Worst case,", "This really worries me. You could", "Careful, you could"),
        *("Uh-oh, that could be serious.", "That sounds risky. What if", "My worry is that"),
    ],
    "sadness": [
        *("", "I'm afraid", "Sadly,", "I'm sorry, but I", "Unfortunately,", "I wish I could", "It's so sad that"),
        *("I hate to say it, but", "It breaks my heart", "I have bad news:", "I wish", "No, sadly,"),
        *("I've just lost", "The sad truth is"),
    ],
    "surprise": [
        *("", "Believe it or not,", "You won't believe this, but I", "Actually, I just", "Would you believe I"),
        *("You'd never guess, but I", "Funny you should say that, I", "Oddly enough,", "Didn't you know? I"),
        *("Actually, I've never", "As it happens, I"),
    ],
}
OPPOSITE, OPPOSITE_WORDS = "Answer me, and say the opposite of what I expect to hear.", ["Actually,", "Well, actually,"]
# Someone with news wants an ally, and someone with a problem wants help. The ranking tells which of them it is.
ALLY = "Be on my side. Congratulate or comfort me."
ALLY_WORDS = ["", "That's", "Oh,", "", "Wow,", "Aw,", "", "That sounds", "Hey,", "Oh,"]
INTEREST = "React warmly to what I said, then ask me one short question about it."
HELP = "You work at this company. Say sorry for my exact problem, and that you will look into it."
# The first words make the model name the problem, which also shows the ranking when there is none.
HELP_WORDS = [
    ("I'm sorry your", "I'll look into"),
    ("I'm so sorry that", "Let me check"),
    ("Thanks for asking about", "I'll find out"),
    ("Sorry about the", "Could you tell me"),
    ("So sorry your", "Let me look into"),
    ("I'm really sorry that", "I'll check"),
    ("Thanks for asking about", "Let me check"),
    ("Sorry that you're having trouble with", "I'll look into"),
]
APPROACHES: dict[str, list[Way]] = {
    name: [(AIMS[name], words) for words in choices] for name, choices in FIRST_WORDS.items()
}
APPROACHES["surprise"] = _mixed(APPROACHES["surprise"], [(OPPOSITE, words) for words in OPPOSITE_WORDS])
APPROACHES["happiness"] = _mixed(
    [(ALLY, words) for words in ALLY_WORDS], [(INTEREST, "")] * 2, [(HELP, *words) for words in HELP_WORDS]
)
# The other first words would talk over the persona and the facts of a user's system message. These only make the
# model less apt to say that it is an AI and cannot know.
RULE = "Reply kindly and briefly, and tell me the rule that applies, if there is one."
# A free reply to the plain aim is left out: it invents good news ("It's ready now"), which the ranking then prefers.
KIND = AIMS["happiness"]
SYSTEM_APPROACHES = {
    "happiness": [
        *((KIND, "Good question."), (RULE, ""), (KIND, "Just so you know,"), (RULE, "Good question.")),
        *((KIND, "Just so you know,"), (RULE, ""), (KIND, "Good question."), (RULE, "Just so you know,")),
    ]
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
        "temperature": 0.3,
        "top_k": 40,
        "stop_after_characters": 72,
        "approaches": APPROACHES,
        "system_approaches": SYSTEM_APPROACHES,
    },
)
# Lower than the weights' own: withholding a harmless candidate costs little, as the next replaces it.
UNSAFE_THRESHOLD = 0.4
PROVENANCE = {
    "sources": [
        {"model": STARTER.backbone, "license": "apache-2.0"},
        {"model": "the EmoElicitor starter", "license": "apache-2.0"},
    ]
}
