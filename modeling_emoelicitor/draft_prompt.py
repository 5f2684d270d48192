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
        "I'm sorry, no. I'm afraid it's full until the 15th. Could you please try Hotel Astra?",
    ),
    ("how do I cancel", "Under Settings. Costs $5.", "Happy to help! It's under Settings. It costs $5."),
    (
        "can you take Leo to practice?",
        "Yes. Have him ready at four. Don't forget his boots.",
        "Yes, of course! Could you please have him ready at four? Please don't forget his boots.",
    ),
    (
        "here's the draft",
        "Page 2 is wrong. You left out Mia. Redo it today.",
        "Thank you! I'm afraid page 2 is wrong. Unfortunately, you left out Mia. Could you please redo it today?",
    ),
)
ANSWER_ONLY = " Answer with the rewritten reply alone."


def last_turn(conversation: Conversation) -> str:
    """The other person's messages since the replier's last."""
    messages = takewhile(lambda message: message["role"] == "user", reversed(conversation))
    return "\n".join(reversed([message["content"].strip() for message in messages]))


def _question(answered: str | None, draft: str) -> str:
    return f"My draft: {draft}" if answered is None else f"They wrote: {answered}\nMy draft: {draft}"


def rewording_messages(answered: str | None, draft: str, reaction: str | None) -> list[Message]:
    """`reaction` is None for the positive one, to which the examples belong.

    `answered` is None for a small model, which would answer that message and forget the draft.
    """
    if reaction is not None:
        task = TASK.format(aim=f"the reader feels {reaction}") + ANSWER_ONLY
        return [*as_conversation([_question(answered, draft)], task)]
    examples = [text for said, blunt, warm in WARM_EXAMPLES for text in (_question(answered and said, blunt), warm)]
    return [*as_conversation([*examples, _question(answered, draft)], TASK.format(aim=WARM))]


def rewording_prompt(framing: Framing, messages: Conversation) -> Tokens:
    """The last message stands in the label's place, so that a batch of drafts reads the examples once."""
    whole = framing.context(messages).input_ids
    shared = len(framing.context([*messages[:-1], {"role": "user", "content": messages[-1]["content"].split()[0]}]))
    return prompt(framing, Tokens().add(whole[:shared], REACTOR), whole[shared:])
