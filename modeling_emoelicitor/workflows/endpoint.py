"""A writer that gets its candidates from an OpenAI-compatible server, through the official client."""

from concurrent.futures import ThreadPoolExecutor
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

from ..conversation import Conversation

if TYPE_CHECKING:
    from openai.types.chat.chat_completion import Choice

MAX_TOKENS = 512
PARALLEL_REQUESTS = 4
SENT_HEADERS = ("Accept", "Content-Type", "User-Agent")


class OpenAIWriter:
    """For `elicit(chat, writer=...)`. Conversations are sent to `base_url`, and nowhere else.

    Args:
        base_url: The API's address, such as `http://127.0.0.1:8080/v1`. There is no default.
        model: The server's name for the model. It can be left out where the server has only one.
        api_key: Sent as the bearer token. `OPENAI_API_KEY` is never read, since the server may be anyone's.
        timeout: Seconds to wait for each answer.
        max_retries: How often to try again after a time-out, a 429 or a server error, with growing pauses.
        options: Further arguments of `chat.completions.create`, such as `temperature` or `extra_body`.
    """

    def __init__(
        self,
        base_url: str,
        model: str | None = None,
        *,
        api_key: str | None = None,
        timeout: float = 120,
        max_retries: int = 2,
        **options: Any,
    ) -> None:
        try:
            import openai
        except ImportError:
            raise ValueError("This writer needs the extra. In the project's folder: pip install '.[openai]'") from None
        address = urlsplit(str(base_url))
        if address.scheme not in ("http", "https") or not address.hostname:
            raise ValueError("The writer's address must be a URL such as http://127.0.0.1:8080/v1.")
        if reserved := options.keys() & {"n", "messages", "stream"}:
            raise ValueError(f"The writer sets {', '.join(sorted(reserved))} itself.")
        self.model = model
        self.options = options if "max_completion_tokens" in options else {"max_tokens": MAX_TOKENS, **options}
        self._name = f"The writer at {address.netloc.rpartition('@')[2]}{address.path}"  # without any password
        self._client = openai.OpenAI(
            base_url=base_url,
            api_key=api_key or "none",
            timeout=timeout,
            max_retries=max_retries,
            http_client=openai.DefaultHttpxClient(follow_redirects=False),
        )
        # The client takes account ids and other headers from the environment. They are meant for OpenAI.
        self._headers: dict[str, Any] = {
            **{name: openai.omit for name in self._client.default_headers if name not in SENT_HEADERS},
            "Authorization": f"Bearer {api_key}" if api_key else openai.omit,
            **self.options.pop("extra_headers", {}),
        }
        self._takes_n = True

    def __call__(self, messages: Conversation, n: int) -> list[str]:
        """Up to `n` replies: empty ones, and those that the server cut short, are left out."""
        import openai

        try:
            choices = self._choices(messages, n)
        except openai.APITimeoutError:
            raise TimeoutError(f"{self._name} did not answer within {self._client.timeout} seconds.") from None
        except openai.APIConnectionError as error:
            raise ConnectionError(f"{self._name} cannot be reached: {error.__cause__}") from None
        except openai.APIStatusError as error:
            cause = error.body.get("message", error.body) if isinstance(error.body, dict) else error.body
            raise OSError(f"{self._name} answered with status {error.status_code}: {cause!s:.300}") from None
        whole = [choice for choice in choices if choice.finish_reason not in ("length", "content_filter")]
        if replies := [text for choice in whole if (text := _text_of(choice))]:
            return replies
        if any(choice.finish_reason == "length" for choice in choices):
            raise OSError(f"{self._name} ran out of tokens before it finished a reply. Raise max_tokens.")
        raise OSError(f"{self._name} gave only empty answers.")

    def _choices(self, messages: Conversation, n: int) -> list["Choice"]:
        """Some servers ignore `n`, and some refuse it. They are asked for one reply at a time."""
        import openai

        self.model = self.model or self._only_model()
        choices: list[Choice] = []
        if n > 1 and self._takes_n:
            try:
                choices = self._complete(messages, n=n)
            except (openai.BadRequestError, openai.UnprocessableEntityError):
                choices = self._complete(messages)  # this raises in turn if `n` was not the cause
                self._takes_n = False
        with ThreadPoolExecutor(PARALLEL_REQUESTS) as pool:
            answers = pool.map(lambda number: self._complete(messages, number), range(len(choices), n))
            return [*choices, *(choice for answer in answers for choice in answer)][:n]

    def _complete(self, messages: Any, number: int = 0, **count: int) -> list["Choice"]:
        options: dict[str, Any] = {**self.options, **count}
        if options.get("seed") is not None:
            options["seed"] += number  # or every request would get the same reply
        answer = self._client.chat.completions.create(
            model=str(self.model), messages=messages, extra_headers=self._headers, **options
        )
        if not isinstance(getattr(answer, "choices", None), list):
            raise OSError(f"{self._name} did not answer with a chat completion. Should its address end in /v1?")
        return answer.choices

    def _only_model(self) -> str:
        listing = self._client.get("/models", cast_to=object, options={"headers": self._headers})
        names = [model["id"] for model in listing.get("data", [])] if isinstance(listing, dict) else []
        if len(names) != 1:
            raise ValueError(f"{self._name} lists {len(names)} models, so name the one to use: {names!s:.300}")
        return names[0]


def _text_of(choice: "Choice") -> str:
    """Without the reasoning that some servers leave before the reply."""
    content = getattr(choice.message, "content", None)
    return content.rpartition("</think>")[2].strip() if isinstance(content, str) else ""
