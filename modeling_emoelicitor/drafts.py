"""`draft=`: rewordings of the user's own reply that keep its facts and are forecast to land better."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain, takewhile
from typing import TYPE_CHECKING, Any

from .batching import batched
from .conversation import Conversation, Message, check_text
from .draft_courtesy import courteous_wordings, without_brush_offs, without_jabs
from .draft_facts import fault_in
from .draft_prompt import last_turn, rewording_messages, rewording_prompt
from .framing_chat import ChatFraming
from .pipeline_inputs import is_one_conversation, naming_conversation
from .request import RANKING_OPTIONS, Request, make_request
from .results import DRAFT_KEPT, Result, distress_results
from .tokenization_emoelicitor import EmoElicitorTokenizer
from .writing import Start, Written, write_replies, writers_replies

if TYPE_CHECKING:
    from .pipeline_emoelicitor import EmoElicitorPipeline

CANDIDATES, ROWS = 6, 64
SAMPLING = {"temperature": 0.6, "top_k": 40}
OPTIONS = {
    *RANKING_OPTIONS,
    *("reaction", "num_replies", "num_candidates", "writer"),
    *("temperature", "top_k", "top_p", "do_sample", "max_new_tokens"),
}
ANGER = {"anger", "angry", "annoyed", "frustrated"}
MAX_DRAFT_CHARACTERS = 4000
COURTESY_TOKENS = 32  # a rewording may take this many more than one and a half times the draft


@dataclass
class Job:
    conversation: Conversation
    draft: str
    reaction: str
    is_positive: bool
    has_writer: bool

    @property
    def messages(self) -> list[Message]:
        answered = last_turn(self.conversation) if self.has_writer else None
        return rewording_messages(answered, self.draft, None if self.is_positive else self.reaction)


def can_rewrite(tokenizer: EmoElicitorTokenizer) -> bool:
    """Only a chat model follows the instruction to reword."""
    return isinstance(tokenizer.framing, ChatFraming)


def reword_drafts(
    elicit: "EmoElicitorPipeline", inputs: Any, draft: object, batch_size: int | None, options: dict[str, Any]
) -> list[Result] | list[list[Result]]:
    options = {name: value for name, value in options.items() if value is not None}
    request, pairs = _request(elicit, options), _paired(elicit, inputs, draft)
    weights = {name: options[name] for name in RANKING_OPTIONS & options.keys()}
    results: list[list[Result]] = []
    for batch in batched(pairs, batch_size or max(1, ROWS // (len(request.reactions) * request.num_candidates))):
        at_risk = elicit.guard.in_distress([chat for chat, _ in batch]) if elicit.guard else [False] * len(batch)
        jobs = [
            Job(chat, text, reaction, reaction == elicit.positive_reaction, request.writer is not None)
            for (chat, text), is_so in zip(batch, at_risk, strict=True)
            for reaction in request.reactions
            if not is_so
        ]
        best = (
            _better_than(
                job.draft, elicit.rank(job.conversation, _faithful(elicit, job, written), job.reaction, **weights)
            )
            for job, written in zip(jobs, _write(elicit, jobs, request), strict=True)
        )
        for is_so in at_risk:
            parts = (distress_results([name]) if is_so else next(best) for name in request.reactions)
            results.append([result for part in parts for result in part[: request.num_replies]])
    return results[0] if is_one_conversation(inputs) else results


def _request(elicit: "EmoElicitorPipeline", options: dict[str, Any]) -> Request:
    options = {name: value for name, value in options.items() if (name, value) != ("guidance_scale", 1)}
    if unused := options.keys() - OPTIONS:
        raise ValueError(f"With a draft, the pipeline does not take {', '.join(sorted(unused))}.")
    if elicit.model.reaction_head is None:
        raise ValueError("This checkpoint cannot compare rewordings: it was trained with reaction_loss_weight=0.")
    if "writer" not in options and not can_rewrite(elicit.tokenizer):
        raise ValueError("This checkpoint is not built on a chat model, so it cannot reword a draft. Give it a writer.")
    defaults: dict[str, Any] = {"guidance_scale": 1}
    if options.get("do_sample", True):
        defaults["num_candidates"] = max(CANDIDATES, options.get("num_replies", 1))
        defaults |= {} if "writer" in options else SAMPLING
    return make_request(elicit.model, elicit.tokenizer, **defaults | options)


def _paired(elicit: "EmoElicitorPipeline", inputs: Any, draft: object) -> list[tuple[Conversation, str]]:
    """All are checked before any work is done."""
    is_one = is_one_conversation(inputs)
    conversations = [inputs] if is_one else list(inputs)
    is_shared = is_one or isinstance(draft, str) or not isinstance(draft, Iterable)
    drafts: list[Any] = [draft] * len(conversations) if is_shared else list(draft)  # type: ignore[call-overload]
    if len(drafts) != len(conversations):
        raise ValueError(f"There are {len(conversations)} conversations, but {len(drafts)} drafts.")
    pairs = []
    for number, (item, text) in enumerate(zip(conversations, drafts, strict=True), start=1):
        with naming_conversation(None if is_one else number):
            check_text(text, "The draft")
            if len(text) > MAX_DRAFT_CHARACTERS:
                raise ValueError(f"The draft has {len(text):,} characters, and the limit is {MAX_DRAFT_CHARACTERS:,}.")
            pairs.append((elicit.preprocess(item, reserved=len(elicit.tokenizer.encode_reply(text))).messages, text))
    return pairs


def _write(elicit: "EmoElicitorPipeline", jobs: Sequence[Job], request: Request) -> Iterable[list[Written]]:
    if request.writer is not None or not jobs:
        return [writers_replies(request.writer, job.messages, request.num_candidates) for job in jobs]  # type: ignore
    tokenizer, engine = elicit.tokenizer, elicit.engine
    prompts = [rewording_prompt(tokenizer.framing, job.messages) for job in jobs]
    room = COURTESY_TOKENS + max(len(tokenizer.encode_reply(job.draft)) for job in jobs) * 3 // 2
    request = replace(request, stop_after_characters=0, generation={"max_new_tokens": room, **request.generation})
    needed, limit = max(map(len, prompts)) + request.generation["max_new_tokens"], elicit.model.config.max_positions
    if needed > limit:
        raise ValueError(
            f"This needs {needed:,} tokens, but the backbone holds {limit:,}. Shorten the draft or the last message."
        )
    rows = batched((Start(prompt, []) for prompt in prompts for _ in range(request.num_candidates)), ROWS)
    with engine.running() as model:
        written = [write_replies(model, tokenizer, part, request, engine.shares_prefixes) for part in rows]
    return batched(chain.from_iterable(written), request.num_candidates)


def _faithful(elicit: "EmoElicitorPipeline", job: Job, written: Sequence[Written]) -> list[str]:
    """The draft, and then each distinct rewording that says the same."""
    samples = [_unquoted(reply.text) for reply in written if reply.finished and reply.text]
    answered, own = last_turn(job.conversation), []
    if job.is_positive:
        bare, insults = without_jabs(job.draft, partial(_chances_of_anger, elicit, job.conversation))
        own = courteous_wordings(bare, [] if job.has_writer else samples, may_frame=not insults)
        own = [text for text in own if not fault_in(text, bare, answered)]
        samples = [without_brush_offs(text) for text in samples if job.has_writer]
    texts = [*(text for text in samples if text and not fault_in(text, job.draft, answered)), *own]
    distinct = {text.casefold(): text for text in texts if text.casefold() != job.draft.strip().casefold()}
    return [job.draft, *distinct.values()]


def _chances_of_anger(elicit: "EmoElicitorPipeline", conversation: Conversation, replies: list[str]) -> list[float]:
    """All zero for a checkpoint that has no such reaction."""
    forecasts = elicit.predict(conversation, replies)
    return [sum(item["score"] for item in forecast if item["label"].casefold() in ANGER) for forecast in forecasts]


def _unquoted(text: str) -> str:
    return text[1:-1].strip() if text[0] == text[-1] == '"' and text.count('"') == 2 else text


def _better_than(draft: str, ranked: list[Result]) -> list[Result]:
    """Those that rank above the draft and are likelier to get the reaction, or else the draft."""
    above = list(takewhile(lambda result: result["reply"] != draft, ranked))
    if above == ranked:  # the draft was withheld as unsafe
        return ranked
    own = ranked[len(above)]
    better = [result for result in above if (result["probability"] or 0) > (own["probability"] or 0)]
    return better or [own | {"notice": ", ".join(filter(None, [DRAFT_KEPT, own.get("notice")]))}]
