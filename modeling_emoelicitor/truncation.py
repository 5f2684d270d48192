"""What is left out of a conversation that is longer than the window: its oldest turns, and nothing else."""

from bisect import bisect_left

from .conversation import Conversation, check_conversation, split_system
from .layout import Context, Framing


def fit_context(framing: Framing, conversation: Conversation, window: int, room: int | None = None) -> Context:
    """The system message and the last message, whole, and between them the newest turns that fit.

    Args:
        window: The most tokens for the turns. The system message does not count.
        room: The most tokens for the whole context, where the backbone sets a limit.
    """
    check_conversation(conversation)
    system, turns = split_system(conversation)
    first, used = len(turns) - 1, framing.turn_length(turns[-1])
    while first and (used := used + framing.turn_length(turns[first - 1])) <= window:
        first -= 1
    tokens = framing.context(system + turns[first:])
    while room is not None and len(tokens) > room and first < len(turns) - 1:
        first += 1
        tokens = framing.context(system + turns[first:])
    return Context(tokens.input_ids, tokens.token_type_ids, dropped_turns=first)


def ending_that_fits(framing: Framing, text: str, window: int) -> str:
    """For training, which bounds every row and reports what it cut: the end of a user's message."""

    def fits(start: int) -> bool:
        return framing.turn_length({"role": "user", "content": text[start:]}) <= window

    text = text.strip()
    return text if fits(0) else text[bisect_left(range(len(text) - 1), True, key=fits) :]
