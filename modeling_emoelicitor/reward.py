"""A checkpoint's forecast as a reward function, in the form that TRL's trainers call."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from .conversation import Conversation
from .pipeline_inputs import as_messages

if TYPE_CHECKING:
    from .pipeline_emoelicitor import EmoElicitorPipeline


class Reward:
    """The probability that each completion gets the reaction. An empty or unsafe completion earns 0."""

    def __init__(self, elicit: "EmoElicitorPipeline", reaction: str) -> None:
        if elicit.model.reaction_head is None:
            raise ValueError("This checkpoint cannot give rewards: it was trained with reaction_loss_weight=0.")
        self.elicit, self.reaction = elicit, elicit.tokenizer.resolve_reaction(reaction)
        self.__name__ = self.reaction  # TRL logs the reward under it

    def __call__(
        self, prompts: Sequence[str | Conversation], completions: Sequence[str | Conversation], **_: Any
    ) -> list[float | None]:
        """None, which TRL reads as "does not apply", where the person is in distress: nothing is steered there."""
        if len(prompts) != len(completions):
            raise ValueError(f"There are {len(prompts)} prompts, but {len(completions)} completions.")
        conversations, replies = list(map(as_messages, prompts)), list(map(_reply_in, completions))
        at_risk = unsafe = [False] * len(replies)
        if guard := self.elicit.guard:
            at_risk, unsafe = guard.in_distress(conversations), guard.is_unsafe(replies)
        rewards: list[float | None] = [None if is_so else 0.0 for is_so in at_risk]
        if scored := [i for i, reply in enumerate(replies) if reply and not at_risk[i] and not unsafe[i]]:
            forecasts = self.elicit.predict([conversations[i] for i in scored], reply=[replies[i] for i in scored])
            for index, forecast in zip(scored, forecasts, strict=True):
                rewards[index] = next(item["score"] for item in forecast if item["label"] == self.reaction)
        return rewards


def _reply_in(completion: str | Conversation) -> str:
    """What the person would read: in a completion with tool calls, the assistant's words alone."""
    if isinstance(completion, str):
        return completion.strip()
    return "\n".join(m.get("content") or "" for m in completion if m["role"] == "assistant").strip()
