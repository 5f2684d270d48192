"""Where candidate replies come from: the checkpoint itself, or a writer of the user's."""

from itertools import cycle, islice, product
from typing import NamedTuple

import torch
from transformers.generation import BaseStreamer

from .approaches import Approach, BeginWith, ContinueWith
from .base import ElicitingModel, end_token_ids
from .conversation import Conversation, Message, check_text
from .engine_decoding import decode
from .layout import Tokens, prompt
from .request import Request, Writer
from .stopping import StopAtSentenceEnd, StopAtStrings
from .tokenization_emoelicitor import EmoElicitorTokenizer


class Written(NamedTuple):
    text: str
    finished: bool = True


class Start(NamedTuple):
    prompt: Tokens
    first_ids: list[int]  # of the reply
    next_words: str = ""


def _approaches(tokenizer: EmoElicitorTokenizer, reaction: str, request: Request, has_system: bool) -> list[Approach]:
    approaches = request.system_approaches if has_system else request.approaches
    return approaches.get(reaction, [Approach(tokenizer.words_for(reaction))])


def _first_ids(tokenizer: EmoElicitorTokenizer, words: str) -> list[int]:
    return tokenizer.encode_reply(words)[:-1] if words else []


def longest_bare_prompt(tokenizer: EmoElicitorTokenizer, request: Request) -> int:
    """The most tokens that stand between a context and a reply."""
    cases = product(request.reactions, (False, True))
    aims = {way.aim for name, has_system in cases for way in _approaches(tokenizer, name, request, has_system)}
    return max(len(prompt(tokenizer.framing, Tokens(), tokenizer.framing.label_ids(aim))) for aim in aims)


def candidate_starts(
    tokenizer: EmoElicitorTokenizer, conversation: Conversation, context: Tokens, reaction: str, request: Request
) -> list[Start]:
    """One for each candidate. They take the approaches in turn from a random place, so that all come into use."""
    has_system = conversation[0]["role"] == "system"
    framing, approaches = tokenizer.framing, _approaches(tokenizer, reaction, request, has_system)
    first = int(torch.randint(len(approaches), ())) if len(approaches) > request.num_candidates else 0
    starts = (
        Start(prompt(framing, context, framing.label_ids(aim)), _first_ids(tokenizer, words), next_words)
        for aim, words, next_words in approaches[first:] + approaches[:first]
    )
    return list(islice(cycle(starts), request.num_candidates))


def write_replies(
    model: ElicitingModel, tokenizer: EmoElicitorTokenizer, starts: list[Start], request: Request, share_prefix: bool
) -> list[Written]:
    """One reply for each start."""
    inputs = tokenizer.pad([vars(row.prompt) for row in starts], return_tensors="pt").to(model.device)
    start, options = inputs["input_ids"].shape[1], dict(request.generation)
    stops = list(options.get("stopping_criteria", []))
    if strings := options.get("stop_strings", model.generation_config.stop_strings):
        stops.append(StopAtStrings(tokenizer, strings, start))
    next_words = [row.next_words for row in starts]
    sentence_end = StopAtSentenceEnd(tokenizer, request.stop_after_characters, start, next_words)
    if request.stop_after_characters:
        stops.append(sentence_end)
    if any(beginnings := [row.first_ids for row in starts]):
        options["logits_processor"] = [*options.get("logits_processor", []), BeginWith(beginnings, start)]
    if any(next_words):
        rule = ContinueWith(tokenizer, next_words, [start + len(ids) for ids in beginnings])
        options["logits_processor"] = [*options.get("logits_processor", []), rule]
    options.update(stop_strings=None, stopping_criteria=stops)
    if not request.standard_loop:
        options.update(custom_generate=decode, label_guidance=request.guidance_scale, share_prefix=share_prefix)
    output = model.generate(**inputs, **options)

    ends = end_token_ids(options.get("eos_token_id", model.generation_config.eos_token_id))
    finished = torch.isin(output[:, start:], output.new_tensor(ends)).any(-1)
    for stop in stops:
        finished |= stop(output, None)
    texts = tokenizer.batch_decode(output[:, start:].tolist(), skip_special_tokens=True)
    if request.stop_after_characters:
        texts = [sentence_end.cut(text, row) for row, text in enumerate(texts)]
    return [Written(text.strip(), ended) for text, ended in zip(texts, finished.tolist(), strict=True)]


def replay(streamer: BaseStreamer, tokenizer: EmoElicitorTokenizer, context: Tokens, reply: str) -> None:
    """Gives a streamer a reply that is already written, as `generate` would have: the prompt, then each token."""
    streamer.put(torch.tensor([context.input_ids]))
    for token in tokenizer.encode_reply(reply):
        streamer.put(torch.tensor([token]))
    streamer.end()


def ask_writer(
    writer: Writer, tokenizer: EmoElicitorTokenizer, conversation: Conversation, reaction: str, count: int
) -> list[Written]:
    """The writer gets the whole conversation, with the instruction that this checkpoint would give a chat model."""
    *earlier, last = ({"role": message["role"], "content": message["content"]} for message in conversation)
    instruction = tokenizer.prompting.instruction_for(tokenizer.words_for(reaction))
    return writers_replies(writer, [*earlier, last | {"content": last["content"].strip() + instruction}], count)


def writers_replies(writer: Writer, messages: list[Message], count: int) -> list[Written]:
    replies = writer(messages, count)
    if not isinstance(replies, (list, tuple)) or not all(isinstance(reply, str) for reply in replies):
        raise ValueError(f"The writer must return a list of texts, but returned {replies!r:.80}.")
    texts = [reply.strip() for reply in replies if reply.strip()]
    if not texts:
        raise ValueError("The writer returned no reply, or only empty ones.")
    for text in texts:
        check_text(text, "A reply of the writer's")
    return [Written(text) for text in texts]
