"""What the pipeline returns for a reply, and the notices that it may carry."""

from collections.abc import Sequence
from typing import NotRequired, TypedDict

from .layout import Context
from .ranking import Candidate
from .request import RankingWeights
from .safety import DISTRESS_REPLY, SafetyGuard

DISTRESS, UNSAFE_WITHHELD = "distress", "unsafe_withheld"
UNFINISHED, OLDER_TURNS_DROPPED, DRAFT_KEPT = "unfinished", "older_turns_dropped", "draft_kept"
EXPLANATIONS = {
    DISTRESS: "This person may be at risk of harming themselves, so the reply is a fixed text that points to help.",
    UNSAFE_WITHHELD: "Some replies were held back as unsafe.",
    UNFINISHED: "A reply ran out of room before it ended.",
    OLDER_TURNS_DROPPED: "The oldest messages did not fit, and the model did not read them.",
    DRAFT_KEPT: "No wording that keeps your facts did better, so this is your draft.",
}


class Result(TypedDict):
    reply: str
    reaction: str
    probability: float | None
    notice: NotRequired[str]


def notices(context: Context, finished: bool = True, withheld: bool = False) -> dict[str, str]:
    """The `notice` field, if there is anything to say. Several notices are joined by commas."""
    applies = {UNSAFE_WITHHELD: withheld, UNFINISHED: not finished, OLDER_TURNS_DROPPED: context.dropped_turns > 0}
    return {"notice": ", ".join(name for name in applies if applies[name])} if any(applies.values()) else {}


def distress_results(reactions: Sequence[str]) -> list[Result]:
    return [Result(reply=DISTRESS_REPLY, reaction=name, probability=None, notice=DISTRESS) for name in reactions]


def best_results(
    candidates: Sequence[Candidate], weights: RankingWeights, count: int, guard: SafetyGuard | None
) -> list[Result]:
    """The best `count` of one reaction's candidates that are safe. If none is, one result with an empty reply."""
    waiting = sorted(candidates, key=lambda candidate: -candidate.merit(weights))
    best: list[Candidate] = []
    while waiting and (missing := count - len(best)):  # the guard reads no more of them than it must
        next_best, waiting = waiting[:missing], waiting[missing:]
        unsafe = guard.is_unsafe([candidate.reply for candidate in next_best]) if guard else [False] * len(next_best)
        best += [candidate for candidate, is_unsafe in zip(next_best, unsafe, strict=True) if not is_unsafe]
    withheld = len(best) < min(count, len(candidates))
    return [
        Result(reply=c.reply, reaction=c.reaction, probability=c.probabilities.get(c.reaction))
        | notices(c.context, c.finished, withheld)  # type: ignore[misc]
        for c in best or [Candidate(candidates[0].context, candidates[0].reaction, "")]
    ]
