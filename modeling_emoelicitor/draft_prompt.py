"""How a chat model is asked to reword a draft. A small one keeps the facts far better after a few examples."""

from itertools import takewhile

from .conversation import Conversation, Message, as_conversation
from .layout import REACTOR, Framing, Tokens, prompt

TASK = "Rewrite my draft reply so that {aim}. Keep all of its facts and add none."
WARM = "it is warm and polite"
# What the other person wrote, the draft, and its rewording.
WARM_EXAMPLES = (
    (
        "any chance of a room for the 12th?",
        "No. Full until the 15th. Try Hotel Astra.",
        "I'm sorry, no, we're full until the 15th. It may be worth trying Hotel Astra.",
    ),
    (
        "how do I cancel",
        "Obviously under Settings. Learn to look. Costs $5.",
        "Happy to help! You'll find it under Settings, and it costs $5.",
    ),
    (
        "can you take Leo to practice?",
        "Yes. Have him ready at four, not late again.",
        "Yes, of course! Could you please have him ready on time at four?",
    ),
)
ANSWER_ONLY = " Answer with the rewritten reply alone."


def last_turn(conversation: Conversation) -> str:
    """The other person's messages since the replier's last."""
    messages = takewhile(lambda message: message["role"] == "user", reversed(conversation))
    return "\n".join(reversed([message["content"].strip() for message in messages]))


def _question(answered: str, draft: str) -> str:
    return f"They wrote: {answered}\nMy draft: {draft}"


def rewording_messages(answered: str, draft: str, reaction: str | None) -> list[Message]:
    """`reaction` is None for the positive one, to which the examples belong."""
    if reaction is not None:
        task = TASK.format(aim=f"the reader feels {reaction}") + ANSWER_ONLY
        return [*as_conversation([_question(answered, draft)], task)]
    examples = [text for said, blunt, warm in WARM_EXAMPLES for text in (_question(said, blunt), warm)]
    return [*as_conversation([*examples, _question(answered, draft)], TASK.format(aim=WARM))]


def rewording_prompt(framing: Framing, messages: Conversation) -> Tokens:
    """The last message stands in the label's place, so that a batch of drafts reads the examples once."""
    whole = framing.context(messages).input_ids
    shared = len(framing.context([*messages[:-1], {"role": "user", "content": "They"}]))
    return prompt(framing, Tokens().add(whole[:shared], REACTOR), whole[shared:])
