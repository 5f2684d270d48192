"""One GRU encoder-decoder with attention, for the three baselines.

S2S ignores the label. ECM adds an emotion embedding and two memories. MojiTalk (Zhou and Wang, 2018) adds an emotion
embedding and one latent variable with a bag-of-words loss. They read the same token layout as EmoElicitor.
"""

from dataclasses import astuple, dataclass
from typing import Any, ClassVar, Self

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from transformers import initialization as init

from ..base import ElicitingModel
from ..branches import Sections
from ..configuration_emoelicitor import ElicitingConfig
from ..heads import Gaussian
from ..layout import LABEL, Tokens
from ..masks import prompt_end
from ..objective import EmoElicitorOutput, with_total
from .ecm import ExternalMemory, InternalMemory, emotion_words

KINDS = ("s2s", "ecm", "mojitalk")
EMOTION_SIZE = 32


class RecurrentConfig(ElicitingConfig):
    model_type = "emoelicitor-recurrent"
    use_next_utterance: ClassVar[bool] = False
    label_dropout: ClassVar[float] = 0.0
    reaction_loss_weight: ClassVar[float] = 0.0

    kind: str = "s2s"
    vocab_size: int = 8000
    hidden_size: int = 256
    latent_size: int = 64
    auxiliary_weight: float = 1.0
    dropout: float = 0.2
    label_token_ids: list[list[int]] | None = None

    def __post_init__(self, **kwargs: Any) -> None:
        super().__post_init__(**kwargs)
        if self.kind not in KINDS:
            raise ValueError(f"kind is {self.kind!r}, but must be one of: {', '.join(KINDS)}.")


@dataclass
class DecoderState:
    encoded: Tensor  # (rows, context length, hidden size)
    padding: Tensor  # (rows, context length, 1): added to the attention scores
    emotion: Tensor
    memory: Tensor
    hidden: Tensor

    def reorder_cache(self, beams: Tensor) -> None:
        vars(self).update({name: value[beams] for name, value in vars(self).items()})


def _compact(values: Tensor, selected: Tensor) -> Tensor:
    return nn.utils.rnn.pad_sequence(list(values[selected].split(selected.sum(1).tolist())), batch_first=True)


def _mlp(inputs: int, hidden: int, outputs: int) -> nn.Module:
    return nn.Sequential(nn.Linear(inputs, hidden), nn.Tanh(), nn.Linear(hidden, outputs))


class RecurrentModel(ElicitingModel):
    config: RecurrentConfig
    reaction_head = None

    def __init__(self, config: RecurrentConfig) -> None:
        super().__init__(config)
        size, words = config.hidden_size, config.output_vocab_size or config.vocab_size
        ecm, mojitalk = config.kind == "ecm", config.kind == "mojitalk"
        emotion_size, latent_size = EMOTION_SIZE * (ecm or mojitalk), config.latent_size * mojitalk
        self.embedding = nn.Embedding(config.vocab_size, size)
        self.dropout = nn.Dropout(config.dropout)
        self.encoder = nn.GRU(size, size // 2, batch_first=True, bidirectional=True)
        self.bridge = nn.Linear(size + emotion_size + latent_size, size)
        self.attention_query = nn.Linear(size, size, bias=False)
        self.decoder = nn.GRUCell(2 * size + emotion_size * (1 + ecm), size)
        self.readout = nn.Linear(2 * size, size)
        self.output = nn.Linear(size, words)
        if emotion_size:
            self.emotion_embedding = nn.Embedding(len(config.reactions), emotion_size)
        if ecm:
            self.internal_memory = InternalMemory(len(config.reactions), emotion_size, size)
            self.external_memory = ExternalMemory(size, words)
        if mojitalk:
            self.reply_encoder = nn.GRU(size, size // 2, batch_first=True, bidirectional=True)
            self.prior = _mlp(size + emotion_size, size, 2 * latent_size)
            self.posterior = _mlp(2 * size + emotion_size, size, 2 * latent_size)
            self.bag_of_words = _mlp(size + emotion_size + latent_size, size, words)
        self.post_init()

    def _init_weights(self, module: nn.Module) -> None:
        for parameter in module.parameters(recurse=False):
            if isinstance(module, nn.Embedding):
                init.normal_(parameter, std=0.3)
            elif parameter.ndim > 1:
                init.xavier_uniform_(parameter)
            else:
                init.zeros_(parameter)

    @classmethod
    def from_corpus(cls, kind: str, tokenizer: Any, rows: Any, **settings: Any) -> Self:
        """A model with random weights. ECM takes its emotion words from `rows`."""
        prompts = [tokenizer.encode_prompt(Tokens(), reaction) for reaction in tokenizer.reactions]
        labels = [[i for i, role in zip(*astuple(prompt), strict=True) if role == LABEL] for prompt in prompts]
        words = tokenizer.output_vocab_size
        config = RecurrentConfig(
            kind=kind, vocab_size=len(tokenizer), output_vocab_size=words, label_token_ids=labels, **settings
        )
        config.num_labels = len(labels)
        model = cls(config)
        model._adopt(tokenizer)
        if kind == "ecm":
            replies = [[i for i in ids if i < words] for ids in tokenizer(rows["response"][:])["input_ids"]]
            model.external_memory.is_emotion_word.copy_(emotion_words(replies, rows["reaction"][:], words))
        return model

    def _encode(self, gru: nn.GRU, input_ids: Tensor, selected: Tensor) -> tuple[Tensor, Tensor]:
        embedded = self.dropout(self.embedding(_compact(input_ids, selected)))
        packed = nn.utils.rnn.pack_padded_sequence(embedded, selected.sum(1).cpu(), True, enforce_sorted=False)
        states, last = gru(packed)
        return nn.utils.rnn.pad_packed_sequence(states, batch_first=True)[0], torch.cat(list(last), -1)

    def _read_prompt(self, input_ids: Tensor, context: Tensor, label: Tensor) -> DecoderState:
        """The state before the bridge: `hidden` holds the summary of the context, and the emotion embedding."""
        encoded, summary = self._encode(self.encoder, input_ids, context)
        padding = torch.where(_compact(context, context), 0.0, -torch.inf)[..., None]
        known = self.config.label_token_ids or []
        reactions = input_ids.new_tensor(
            [known.index(ids[at].tolist()) for ids, at in zip(input_ids, label, strict=True)]
        )
        nothing = summary[:, :0]
        emotion = nothing if self.config.kind == "s2s" else self.emotion_embedding(reactions)
        memory = self.internal_memory.initial(reactions) if self.config.kind == "ecm" else nothing
        return DecoderState(encoded, padding, emotion, memory, torch.cat([summary, emotion], -1))

    def _start(self, prompt: DecoderState, latent: Tensor | None = None) -> DecoderState:
        """Without a latent, MojiTalk takes its prior's mean."""
        condition = prompt.hidden
        if self.config.kind == "mojitalk":
            latent = Gaussian.from_layer(self.prior(condition)).mean if latent is None else latent
            condition = torch.cat([condition, latent.to(condition.dtype)], -1)
        return DecoderState(**{**vars(prompt), "hidden": self.bridge(condition).tanh()})

    def _decode(self, state: DecoderState, tokens: Tensor) -> tuple[Tensor, Tensor]:
        """Advances `state` over `tokens`. Returns each step's readout and internal memory."""
        readouts, memories = [], []
        for word in self.dropout(self.embedding(tokens)).unbind(1):
            scores = state.encoded @ self.attention_query(state.hidden)[..., None] / word.shape[-1] ** 0.5
            attended = ((scores + state.padding).softmax(1).to(word.dtype) * state.encoded).sum(1)
            inputs = [word, attended, state.emotion]
            if self.config.kind == "ecm":
                inputs.append(self.internal_memory.read(state.memory, word, state.hidden, attended))
            state.hidden = self.decoder(torch.cat(inputs, -1), state.hidden.to(word.dtype))
            if self.config.kind == "ecm":
                state.memory = self.internal_memory.write(state.memory, state.hidden)
            readouts.append(torch.cat([state.hidden, attended], -1))
            memories.append(state.memory)
        return self.dropout(self.readout(torch.stack(readouts, 1)).tanh()), torch.stack(memories, 1)

    def _log_probabilities(self, readouts: Tensor) -> Tensor:
        logits = self.output(readouts).float()
        return self.external_memory(readouts, logits) if self.config.kind == "ecm" else logits.log_softmax(-1)

    def _loss_parts(self, input_ids: Tensor, sections: Sections) -> dict[str, Tensor]:
        targets, lengths = input_ids[sections.reply], sections.reply.sum(1)
        example, real = torch.repeat_interleave(lengths), _compact(sections.reply, sections.reply)
        zeros = torch.zeros(len(lengths), device=lengths.device)
        parts = {"reply_lengths": lengths, "kl_loss": zeros, "auxiliary_loss": zeros, "reaction_loss": zeros}

        def read_reply(start: DecoderState) -> tuple[Tensor, Tensor, Tensor]:
            readouts, memories = self._decode(start, _compact(input_ids, sections.predicting))
            losses = F.nll_loss(self._log_probabilities(readouts[real]), targets, reduction="none")
            return zeros.index_add(0, example, losses), readouts[real], memories

        prompt, latent = self._read_prompt(input_ids, sections.context, sections.label), None
        if self.config.kind == "mojitalk":
            reply = self._encode(self.reply_encoder, input_ids, sections.reply)[1]
            posterior = Gaussian.from_layer(self.posterior(torch.cat([prompt.hidden, reply], -1)))
            latent = posterior.sample(torch.randn_like(posterior.mean))
            kl = posterior.kl_to(Gaussian.from_layer(self.prior(prompt.hidden)))
            bag = self.bag_of_words(torch.cat([prompt.hidden, latent.to(reply.dtype)], -1)).float().log_softmax(-1)
            parts.update(kl_loss=kl.sum(-1), unit_kl=kl, unit_peak_kl=kl)
            parts["auxiliary_loss"] = zeros.index_add(0, example, -bag[example, targets])
        parts["reconstruction_loss"], readouts, memories = read_reply(self._start(prompt, latent))
        if self.config.kind == "ecm":  # the emotion should be used up when the reply ends
            left_over = memories[torch.arange(len(lengths)), lengths - 1].float().norm(dim=-1)
            parts["auxiliary_loss"] = left_over.index_add(
                0, example, self.external_memory.selection_loss(readouts, targets)
            )
        if not self.training:
            parts["prior_loss"] = parts["reconstruction_loss"] if latent is None else read_reply(self._start(prompt))[0]
        return parts

    def forward(
        self,
        input_ids: Tensor,
        attention_mask: Tensor | None = None,
        token_type_ids: Tensor | None = None,
        labels: Tensor | None = None,
        reaction_ids: Tensor | None = None,
        kl_weight: float = 1.0,
        num_items_in_batch: Tensor | int | None = None,
        cache: Any = None,
        use_cache: bool = False,
        return_dict: bool = True,
    ) -> EmoElicitorOutput:
        """As `EmoElicitorModel.forward`, but without `labels` it gives the logits of the last step alone."""
        types = self._checked_types(input_ids, token_type_ids)
        present = (torch.ones_like(input_ids) if attention_mask is None else attention_mask).bool()
        if labels is not None:
            parts = self._loss_parts(input_ids, Sections(types, present, labels))
            return with_total(parts, self.config, kl_weight, num_items_in_batch)

        if cache is None:
            columns = torch.arange(input_ids.shape[1], device=input_ids.device)
            end = int(prompt_end(columns, types, present).max()) + 1  # the same in each row, as padding is on the left
            label = present & (types == LABEL)
            state = self._start(self._read_prompt(input_ids, present & ~label & (columns < end), label))
            input_ids = input_ids[:, end:]
        else:
            state = cache
        logits = self._log_probabilities(self._decode(state, input_ids)[0][:, -1:])
        return EmoElicitorOutput(logits=self._generable(logits), cache=state if use_cache else None)  # type: ignore[arg-type]
