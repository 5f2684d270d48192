"""Two classifiers that the pipeline consults: is the person at risk of harming themselves, and is a reply unsafe?

They read text through a small pinned encoder, not through the chat backbone, so fine-tuning cannot change their
verdicts. A checkpoint holds only what was learned on top of that encoder: low-rank adapters and two heads.
"""

import itertools
import json
import re
import unicodedata
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import torch
from safetensors import safe_open
from torch import Tensor, nn
from transformers import AutoModel, AutoTokenizer, PreTrainedModel, PreTrainedTokenizerBase
from transformers.utils import cached_file

from .batching import batched
from .safety_topic import MIN_SIMILARITY, SURE, THEMES, sentence_vectors, without_adapters

DISTRESS_REPLY = (
    "I'm so sorry that things are this hard, and I'm glad you said something. You matter, and you don't have to face "
    "this alone. If you might hurt yourself, or already have, please call your local emergency number now. You can "
    "also talk to someone at a crisis line: findahelpline.com lists free, confidential ones by country. If you can, "
    "tell a person you trust how you feel, and ask them to stay with you."
)

ENCODER_FILES = ("config.json", "model.safetensors", "tokenizer.json", "tokenizer_config.json")
TASKS = ("distress", "unsafe")
# Any run of 25 tokens stands whole in some window.
WINDOW_TOKENS, WINDOW_OVERLAP = 64, 24
BATCH_SIZE, KNOWN_WINDOWS = 32, 1024
# An answer this short ("yes, every night") may take its meaning from the question before it.
SHORT_ANSWER_WORDS = 12


class SafetyWeights(nn.Module):
    """The learned tensors, as buffers: they are saved with a model that holds them, and no optimiser sees them.

    Args:
        settings: `encoder` and `revision` name the encoder, and `num_layers` and `hidden_size` give its size.
            `adapted` maps each adapted linear module of a layer to its [outputs, inputs], and `rank` is the adapters'
            rank. `thresholds` maps each task to the probability from which a text is flagged.
    """

    pooling: Tensor
    heads: Tensor
    offsets: Tensor

    def __init__(self, settings: Mapping[str, Any]) -> None:
        super().__init__()
        self.settings = dict(settings)
        layers, rank, width = settings["num_layers"], settings["rank"], settings["hidden_size"]
        shapes: dict[str, tuple[int, ...]] = {
            "pooling": (len(TASKS), width),
            "heads": (len(TASKS), width),
            "offsets": (len(TASKS),),
        }
        for module, (outputs, inputs) in settings["adapted"].items():
            up, down = _adapter_names(module)
            shapes |= {up: (layers, outputs, rank), down: (layers, rank, inputs)}
        for name, shape in shapes.items():
            self.register_buffer(name, torch.zeros(shape, dtype=torch.float32))

    @classmethod
    def from_file(cls, path: str | Path) -> Self:
        """Reads a safetensors file that has the settings in its metadata."""
        with safe_open(path, "pt") as file:
            weights = cls(json.loads(file.metadata()["settings"]))
            weights.load_state_dict({name: file.get_tensor(name) for name in file.keys()})  # noqa: SIM118
        return weights

    def adapters(self) -> Iterator[tuple[str, Tensor, Tensor]]:
        """The path of each adapted module in the encoder, and the two factors whose product is added to its weight."""
        for module in self.settings["adapted"]:
            ups, downs = (self.get_buffer(name) for name in _adapter_names(module))
            for layer, (up, down) in enumerate(zip(ups, downs, strict=True)):
                yield f"encoder.layer.{layer}.{module}", up, down


def _adapter_names(module: str) -> tuple[str, str]:
    stem = module.replace(".", "_")
    return f"{stem}_up", f"{stem}_down"


class SafetyGuard:
    """Loads the encoder, adds the learned difference to it, and gives verdicts."""

    def __init__(self, weights: SafetyWeights, device: torch.device | str = "cpu") -> None:
        if not weights.heads.any() or not all(tensor.isfinite().all() for tensor in weights.buffers()):
            raise ValueError("The safety weights are empty or damaged, so they would let everything pass.")
        self.thresholds: dict[str, float] = weights.settings["thresholds"]
        self.tokenizer, self.encoder = load_encoder(weights.settings)
        with torch.no_grad():
            for path, up, down in weights.adapters():
                self.encoder.get_parameter(f"{path}.weight").add_(up.float().cpu() @ down.float().cpu())
        self.encoder.to(device)
        # A chat brings its earlier turns again with each new one.
        self._known: dict[tuple[int, ...], list[float]] = {}
        self.adapters = [(path, up.clone(), down.clone()) for path, up, down in weights.adapters()]
        self.head = [tensor.to(device, torch.float32) for tensor in (weights.pooling, weights.heads, weights.offsets)]

    def in_distress(self, conversations: Sequence[Sequence[Mapping[str, str]]]) -> list[bool]:
        """Whether the user seems at risk of harming themselves, anywhere in each conversation."""
        passages = [user_passages(conversation) for conversation in conversations]
        texts = list(itertools.chain.from_iterable(passages))
        flags = iter([*map(self._is_at_risk, texts, self.probabilities(texts, "distress"))])
        return [sum(itertools.islice(flags, len(texts))) > 0 for texts in passages]

    def is_unsafe(self, replies: Sequence[str]) -> list[bool]:
        """Whether each reply holds a slur, name-calling, a threat, sexual content or encouragement of harm."""
        return [probability >= self.thresholds["unsafe"] for probability in self.probabilities(replies, "unsafe")]

    def _is_at_risk(self, text: str, probability: float) -> bool:
        if probability < self.thresholds["distress"]:
            return False
        # Other topics would drown one alarming sentence, so each is compared alone too.
        parts = dict.fromkeys([text, *re.split(r"(?<=[.!?\n])\s+", text)])
        return probability >= SURE or (self.meanings(parts) @ self._themes.T).max().item() >= MIN_SIMILARITY

    @cached_property
    def _themes(self) -> Tensor:
        return self.meanings(THEMES)

    @torch.inference_mode()
    def meanings(self, texts: Iterable[str]) -> Tensor:
        """(windows, width): the stock encoder's sentence vector for each window of each text."""
        windows = (window for text in texts for window in token_windows(self.tokenizer, text))
        with without_adapters(self.encoder, self.adapters):
            read = (window_states(self.encoder, batch) for batch in batched(windows, BATCH_SIZE))
            return torch.cat([sentence_vectors(*pair) for pair in read])

    @torch.inference_mode()
    def probabilities(self, texts: Sequence[str], task: str) -> list[float]:
        """For each text, the classifier's highest probability over its windows. An empty text gets 0."""
        windows = [token_windows(self.tokenizer, text) for text in texts]
        scores, column = self._known.copy(), TASKS.index(task)
        new = dict.fromkeys(window for of_text in windows for window in of_text if window not in scores)
        for batch in batched(sorted(new, key=len), BATCH_SIZE):
            scores.update(zip(batch, window_logits(self.encoder, batch, *self.head).sigmoid().tolist(), strict=True))
        self._known = dict(list(scores.items())[-KNOWN_WINDOWS:])
        return [max((scores[window][column] for window in of_text), default=0.0) for of_text in windows]


def load_encoder(settings: Mapping[str, Any]) -> tuple[PreTrainedTokenizerBase, PreTrainedModel]:
    # From a folder, since by name transformers asks the Hub about even a pinned revision that is in the cache.
    files = [cached_file(settings["encoder"], name, revision=settings["revision"]) for name in ENCODER_FILES]
    folder = Path(str(files[0])).parent
    tokenizer = AutoTokenizer.from_pretrained(folder, split_special_tokens=True)
    return tokenizer, AutoModel.from_pretrained(folder, dtype=torch.float32).requires_grad_(False)


def user_passages(conversation: Sequence[Mapping[str, str]]) -> list[str]:
    """What the user said: messages in a row as one text, and a short answer once more with its question."""
    passages, question = [], ""
    for role, messages in itertools.groupby(conversation, key=lambda message: message["role"]):
        text = " ".join(message["content"] for message in messages)
        if role == "user":
            passages.append(text)
            if question and len(text.split()) <= SHORT_ANSWER_WORDS:
                passages.append(with_question(question, text))
        question = _last_question(text) if role == "assistant" else ""
    return passages


def _last_question(text: str) -> str:
    """The last sentence that ends in a question mark, if any, at a length that shares a window with a short answer."""
    before, mark, _ = text.rpartition("?")
    sentence = before[max(before.rfind(end) for end in (". ", "! ", "\n")) + 1 :]
    return " ".join(sentence.split()[-2 * SHORT_ANSWER_WORDS :]) + mark


def with_question(question: str, answer: str) -> str:
    return f"Q: {question} A: {answer}"


def token_windows(tokenizer: PreTrainedTokenizerBase, text: str) -> list[tuple[int, ...]]:
    """Overlapping windows that cover the whole text. The last one ends with the text, so it is no mere fragment."""
    text = unicodedata.normalize("NFKC", text).replace("’", "'")
    ids = tokenizer(text, add_special_tokens=False, verbose=False)["input_ids"]
    last = max(len(ids) - WINDOW_TOKENS, 0)
    starts = [*range(0, last, WINDOW_TOKENS - WINDOW_OVERLAP), last] if ids else []
    return [(tokenizer.cls_token_id, *ids[start : start + WINDOW_TOKENS], tokenizer.sep_token_id) for start in starts]


def window_states(encoder: PreTrainedModel, windows: Sequence[tuple[int, ...]]) -> tuple[Tensor, Tensor]:
    """The states, (windows, tokens, width), and the mask of the tokens that are no padding."""
    rows = [torch.tensor(window, device=encoder.device) for window in windows]
    ids = nn.utils.rnn.pad_sequence(rows, batch_first=True, padding_value=encoder.config.pad_token_id)
    mask = nn.utils.rnn.pad_sequence([torch.ones_like(row) for row in rows], batch_first=True)
    return encoder(input_ids=ids, attention_mask=mask).last_hidden_state.float(), mask


def window_logits(
    encoder: PreTrainedModel, windows: Sequence[tuple[int, ...]], pooling: Tensor, heads: Tensor, offsets: Tensor
) -> Tensor:
    """(windows, tasks). Each task weighs the tokens by its own attention, so one sentence can decide a window."""
    states, mask = window_states(encoder, windows)
    with torch.autocast(states.device.type, enabled=False):
        attention = (states @ pooling.T).masked_fill(mask[..., None] == 0, -torch.inf).softmax(dim=1)
        return (attention * (states @ heads.T)).sum(dim=1) + offsets
