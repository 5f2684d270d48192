"""DailyDialog (Li et al., 2017): a dialogue a line, and its emotions on the same line of a second file."""

import re
from collections.abc import Iterator
from itertools import zip_longest

from ..conversation import Conversation, MalformedRecord
from ..files import File
from ..options import Options
from .reading import Reading, Record

END_OF_TURN = "__eou__"
EMOTIONS = ("neutral", "anger", "disgust", "fear", "happiness", "sadness", "surprise")

_EMOTION_OF_CODE = {str(code): emotion for code, emotion in enumerate(EMOTIONS)}
_CONTRACTION = re.compile(r" ?[’'] (s|t|m|d|ll|[vV]e|re|am|clock)\b")
_SPACING = [
    (re.compile(pattern), replacement)
    for pattern, replacement in [
        (r"\bO ’ ", "O'"),
        (r" ?’", "'"),
        ("。", "."),
        (r"(?<=\d) (?:(\.) (?=\d)|(,) (?=000))", r"\1\2"),
        (r"(?<=\d:) (?=\d\d)", ""),
        (r" (?=[.,?!;:%)”])", ""),
        (r"([(“‘]|[$£](?= \d)) ", r"\1"),
        (r'" ([^"]*?) ?"', r'"\1"'),
        (r"(?<!\w)' ([^']*?) '(?!\w)", r"'\1'"),
        (r"s ' ", "s' "),
        (r"\.(?:(?<=[a-z]\.)|(?<=OK\.))(?=[A-Z])", ". "),
    ]
]


def read_dailydialog(file: File, options: Options) -> Reading:
    emotions_name = re.sub("^dialogues(_text)?", "dialogues_emotion", file.name)
    if emotions_name == file.name:
        raise ValueError(f"{file}: DailyDialog's files must keep their names, such as dialogues_train.txt")
    return Reading(_dialogues(file, file.sibling(emotions_name), options), _parse, EMOTIONS)


def _dialogues(texts: File, emotions: File, options: Options) -> Iterator[Record]:
    pairs = zip_longest(texts.lines(options.encoding), emotions.lines(options.encoding), fillvalue="")
    for number, (text, codes) in enumerate(pairs, 1):
        if bool(text.strip()) != bool(codes.strip()):  # from here on, or from earlier, every label would be wrong
            raise ValueError(f"{texts}, line {number}: its lines do not match those of {emotions.name}")
        if text.strip():
            yield number, (text, codes)


def _parse(record: tuple[str, str]) -> list[Conversation]:
    turns = record[0].strip().removesuffix(END_OF_TURN).split(END_OF_TURN)
    codes = record[1].split()
    if len(turns) != len(codes):
        raise MalformedRecord(f"{len(turns)} turns but {len(codes)} labels")
    if not _EMOTION_OF_CODE.keys() >= set(codes):
        raise MalformedRecord("an emotion is not a number from 0 to 6")
    return [Conversation([detokenize(turn) for turn in turns], labels=[_EMOTION_OF_CODE[code] for code in codes])]


def detokenize(text: str) -> str:
    """Undo DailyDialog's spacing: "I ’ m fine ." becomes "I'm fine."."""
    text = _CONTRACTION.sub(lambda match: "'" + match[1].lower(), " ".join(text.split()))
    for pattern, replacement in _SPACING:
        text = pattern.sub(replacement, text)
    return text
