"""XLNet's vocabulary: adapting the stock one to emoji and typed control tokens, and learning a new one."""

import importlib
import io
from collections.abc import Iterable, Sequence

from tokenizers import AddedToken, Regex, Tokenizer, normalizers, pre_tokenizers
from transformers import XLNetTokenizer

from .reactions import common_emoji

XLNET_CONTROL_PIECES = ["<cls>", "<sep>", "<pad>", "<mask>", "<eod>", "<eop>"]


def adapt_xlnet_vocabulary(backend: Tokenizer) -> None:
    """Adds the input-only emoji, and keeps typed control tokens as text."""
    # Control tokens are ordinary pieces of this vocabulary too, so only a split keeps a typed one from matching.
    names = "|".join(token.content[1:-1] for token in backend.get_added_tokens_decoder().values() if token.special)
    keep_as_text = pre_tokenizers.Split(Regex(f"<(?=(?:{names})>)"), "isolated")
    backend.pre_tokenizer = pre_tokenizers.Sequence([*backend.pre_tokenizer, keep_as_text])
    drop_joiners = normalizers.Replace("\u200d", "")
    backend.normalizer = normalizers.Sequence([*backend.normalizer, drop_joiners])
    backend.add_tokens([AddedToken(emoji, normalized=False) for emoji in common_emoji()])


def train_xlnet_vocabulary(texts: Iterable[str], reactions: Sequence[str], vocab_size: int) -> XLNetTokenizer:
    """A sentencepiece vocabulary of at most `vocab_size` pieces, with XLNet's control tokens at XLNet's ids."""
    # An import statement would make loading a shared tokenizer need the library too.
    sentencepiece = importlib.import_module("sentencepiece")
    normalize = XLNetTokenizer().backend_tokenizer.normalizer.normalize_str
    without_emoji = dict.fromkeys(map(ord, [*common_emoji(), "\u200d"]), " ")
    model = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=(normalize(text.translate(without_emoji)) for part in (texts, reactions) for text in part),
        model_writer=model,
        vocab_size=vocab_size,
        hard_vocab_limit=False,
        character_coverage=0.9999,
        control_symbols=XLNET_CONTROL_PIECES,
        required_chars="".join(map(chr, range(ord("!"), ord("~") + 1))),
        normalization_rule_name="identity",
        minloglevel=2,
    )
    trained = sentencepiece.SentencePieceProcessor(model_proto=model.getvalue())
    return XLNetTokenizer(vocab=[(trained.id_to_piece(i), trained.get_score(i)) for i in range(len(trained))])
