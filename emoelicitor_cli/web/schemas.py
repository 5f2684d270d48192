"""What the HTTP API takes and gives. The OpenAPI page is made from these."""

from typing import Annotated, Literal

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field

from modeling_emoelicitor.conversation import check_conversation
from modeling_emoelicitor.drafts import MAX_DRAFT_CHARACTERS
from modeling_emoelicitor.request import MAX_CANDIDATES, MAX_GUIDANCE_SCALE

MAX_REPLIES = 16


def _not_blank(text: str) -> str:
    if not text.strip():
        raise ValueError("It is empty.")
    return text


Text = Annotated[str, AfterValidator(_not_blank)]


class Body(BaseModel):
    model_config = ConfigDict(extra="forbid")  # so that a misspelt field is not ignored


class Message(Body):
    role: Literal["system", "user", "assistant"] = Field(description="`user` reacts, and `assistant` replies.")
    content: Text


def _as_messages(value: object) -> object:
    return [{"role": "user", "content": value}] if isinstance(value, str) else value


def _answerable(messages: list[Message]) -> list[Message]:
    check_conversation([message.model_dump() for message in messages])
    return messages


class ConversationBody(Body):
    messages: Annotated[list[Message], BeforeValidator(_as_messages), AfterValidator(_answerable)] = Field(
        description="Oldest first, ending with the user's. A text stands for one message of theirs.",
        examples=[[{"role": "user", "content": "Is my wheel done yet?"}]],
    )

    @property
    def conversation(self) -> list[dict[str, str]]:
        return [message.model_dump() for message in self.messages]


class AimedBody(ConversationBody):
    reaction: str | None = Field(None, description="The wanted one; a positive one by default.", examples=["happiness"])


class ReplyBody(AimedBody):
    draft: Annotated[str, Field(max_length=MAX_DRAFT_CHARACTERS), AfterValidator(_not_blank)] | None = Field(
        None, description="Your own reply, to reword.", examples=["No. Friday, 30 euros."]
    )
    num_replies: int = Field(1, ge=1, le=MAX_REPLIES, description="The most replies to return.")
    strength: float | None = Field(
        None, ge=0, le=MAX_GUIDANCE_SCALE, description="The pipeline's `guidance_scale`.", examples=[1]
    )


class RankBody(AimedBody):
    replies: list[Text] = Field(min_length=1, max_length=MAX_CANDIDATES, examples=[["No.", "Sorry, not until Friday."]])


class PredictBody(ConversationBody):
    reply: Text = Field(examples=["No. Friday, 30 euros."])


class TranscriptBody(Body):
    text: Text = Field(examples=["Sam: hey\nMe: how was the interview?"])


class Reply(BaseModel):
    reply: str
    reaction: str
    probability: float | None
    notice: str | None = None


class Chance(BaseModel):
    label: str
    score: float
    notice: str | None = None


class SpokenMessage(BaseModel):
    speaker: str = Field(description="Empty where the text names nobody.")
    text: str


class Abilities(BaseModel):
    reactions: list[str]
    default_reaction: str | None
    can_predict: bool
    can_rewrite: bool
    strength: float | None = Field(description="The default, or null where the replies cannot be guided.")
    notices: dict[str, str] = Field(description="What each notice means.")


class Problem(BaseModel):
    error: str
    field: str | None = Field(None, description="The part of the request that is at fault, such as `messages.0.role`.")
