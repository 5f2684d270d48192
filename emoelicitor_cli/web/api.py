"""The demo's JSON API, which the page uses too. The model answers one request at a time."""

import asyncio
from collections.abc import Callable
from functools import partial
from typing import Any

from fastapi import APIRouter, HTTPException, Request
from fastapi.concurrency import run_in_threadpool
from fastapi.exceptions import RequestValidationError

from data_builder import read_transcript
from modeling_emoelicitor import EmoElicitorPipeline
from modeling_emoelicitor.drafts import can_rewrite
from modeling_emoelicitor.request import Writer, default_steering
from modeling_emoelicitor.results import EXPLANATIONS

from . import schemas

CLIENT_CLOSED_REQUEST = 499


def _invalid(field: str, message: str) -> RequestValidationError:
    return RequestValidationError([{"type": "value_error", "loc": ("body", field), "msg": message}])


def _abilities(elicit: EmoElicitorPipeline, writer: Writer | None) -> schemas.Abilities:
    can_predict = elicit.model.reaction_head is not None
    can_guide = writer is None and getattr(elicit.model.config, "label_dropout", 0) > 0
    return schemas.Abilities(
        reactions=elicit.reactions,
        default_reaction=elicit.positive_reaction,
        can_predict=can_predict,
        can_rewrite=can_predict and (writer is not None or can_rewrite(elicit.tokenizer)),
        strength=default_steering(elicit.model.config, elicit.tokenizer)["guidance_scale"] if can_guide else None,
        notices=EXPLANATIONS,
    )


def api_routes(elicit: EmoElicitorPipeline, writer: Writer | None = None) -> APIRouter:
    routes = APIRouter(prefix="/api", responses={422: {"model": schemas.Problem}})
    post = partial(routes.post, response_model_exclude_unset=True)
    abilities, model_is_free = _abilities(elicit, writer), asyncio.Lock()

    async def in_turn(request: Request, work: Callable[[], Any]) -> Any:
        async with model_is_free:
            if await request.is_disconnected():  # the page gives up a request when its inputs change
                raise HTTPException(CLIENT_CLOSED_REQUEST, "Nobody waits for this answer.")
            try:
                return await run_in_threadpool(work)
            except ValueError as error:
                raise HTTPException(422, str(error)) from None
            except OSError as error:  # of the writer's server
                raise HTTPException(502, str(error)) from None

    def wanted(body: schemas.AimedBody) -> str:
        name = abilities.default_reaction if body.reaction is None else body.reaction
        if name is None:
            raise _invalid("reaction", f"Choose one of: {', '.join(elicit.reactions)}.")
        try:
            return elicit.tokenizer.resolve_reaction(name)
        except ValueError as error:
            raise _invalid("reaction", str(error)) from None

    @post("/reply", response_model=list[schemas.Reply])
    async def reply(body: schemas.ReplyBody, request: Request) -> Any:
        """Writes replies that should get the reaction, best first. With a draft, they say what the draft says."""
        if body.strength not in (None, 1) and (abilities.strength is None or body.draft):
            raise _invalid("strength", "These replies cannot be guided. Leave it out.")
        if body.draft and not abilities.can_rewrite:
            raise _invalid("draft", "Rewriting needs a reaction head, and a chat backbone or a writer.")
        options: dict[str, Any] = {"draft": body.draft, "num_replies": body.num_replies, "writer": writer}
        options.update(reaction=wanted(body), guidance_scale=body.strength)
        return await in_turn(request, partial(elicit, body.conversation, **options))

    @post("/rank", response_model=list[schemas.Reply])
    async def rank(body: schemas.RankBody, request: Request) -> Any:
        """Orders your replies, best first."""
        return await in_turn(request, partial(elicit.rank, body.conversation, body.replies, wanted(body)))

    @post("/predict", response_model=list[schemas.Chance])
    async def predict(body: schemas.PredictBody, request: Request) -> Any:
        """The probability of each reaction to your reply, likeliest first."""
        return await in_turn(request, partial(elicit.predict, body.conversation, body.reply))

    @post("/transcript")
    def transcript(body: schemas.TranscriptBody) -> list[schemas.SpokenMessage]:
        """Splits a pasted chat into messages. A line without "Name:" continues the message above it."""
        return [schemas.SpokenMessage(speaker=said.speaker, text=said.text) for said in read_transcript(body.text)]

    @routes.get("/model")
    def model() -> schemas.Abilities:
        """The checkpoint's reactions, and what it can do."""
        return abilities

    return routes
