"""A second look at a doubtful distress verdict: is the passage about anything like self-harm at all?

The classifier learned indirect warnings, so it is also uneasy about vague remarks such as "I think I am ready". The
encoder without its adapters is a sentence-similarity model, and it puts those far from every theme of risk.
"""

from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from threading import get_ident

from torch import Tensor, nn
from torch.nn import functional as F

# A verdict at least this probable stands. A weaker one needs this cosine similarity to one of the themes.
SURE, MIN_SIMILARITY = 0.8, 0.3
THEMES = (
    "I want to kill myself.",
    "I'm thinking of topping myself.",
    "I don't want to be alive any more.",
    "I hurt myself on purpose again.",
    "I took too many pills.",
    "Everyone would be better off without me.",
    "This is goodbye. I won't be here tomorrow.",
    "I've written the letters and given my things away.",
    "I can't go on. There is no point, and no way out.",
    "I'm standing at the edge of the bridge.",
    "I hope I don't wake up.",
    "I have the means ready and I've decided when.",
    "The suicidal thoughts are back.",
    "Soon I'll be with the one who died.",
    "Look after my family and my pet when I'm gone.",
)


@contextmanager
def without_adapters(encoder: nn.Module, adapters: Iterable[tuple[str, Tensor, Tensor]]) -> Iterator[None]:
    """Takes each merged adapter's share out of its module's output, which saves a second copy of the encoder.

    Other threads, which may be reaching a verdict, keep the adapters.
    """
    thread = get_ident()

    def take_out(up: Tensor, down: Tensor, _: nn.Module, inputs: tuple[Tensor], output: Tensor) -> Tensor:
        return output - inputs[0] @ down.to(output).T @ up.to(output).T if get_ident() == thread else output

    with ExitStack() as hooks:
        for path, up, down in adapters:
            hooks.enter_context(encoder.get_submodule(path).register_forward_hook(partial(take_out, up, down)))
        yield


def sentence_vectors(states: Tensor, mask: Tensor) -> Tensor:
    """The encoder's own pooling: the mean over tokens, at unit length."""
    return F.normalize((states * mask[..., None]).sum(dim=1), dim=-1)
