"""Turn conversations into a corpus of (context, response, next utterance, reaction) rows.

The stages, each in its own module: sources -> readers -> rows (cleaning, personal) -> labels -> splits -> storage.
"""

from .builder import CorpusBuilder
from .chats import Chat, Message, Reply, read_conversations, read_transcript
from .corpus import build_corpus
from .hub import push_corpus
from .labelling import Labeller
from .options import Options
from .report import Report
from .storage import FORMAT_VERSION

__all__ = [
    "FORMAT_VERSION",
    "Chat",
    "CorpusBuilder",
    "Labeller",
    "Message",
    "Options",
    "Reply",
    "Report",
    "build_corpus",
    "push_corpus",
    "read_conversations",
    "read_transcript",
]
