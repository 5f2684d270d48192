"""Word lists: the roles that stand in a speaker column, and what in a speaker's name is no name."""

import re
from functools import lru_cache


def word_set(words: str) -> frozenset[str]:
    return frozenset(words.split())


@lru_cache(maxsize=4096)
def fold(name: str) -> str:
    """A column's name or a role, whatever its case, spaces and underscores."""
    return re.sub(r"[\s_\ufeff\u200b-]", "", name.casefold())


SYSTEM_ROLES = word_set("system systemprompt")
TOOL_ROLES = word_set(
    "tool tools toolcall toolcalls tooluse toolresponse toolresult tooloutput function functioncall functionresponse "
    "functionresult observation ipython environment"
)
ASSISTANT_ROLES = word_set(
    "assistant gpt chatgpt bot chatbot model ai bard bing llm sys agent supportagent support operator advisor adviser "
    "representative rep staff helpdesk supporter"
)
CUSTOMER_ROLES = word_set("customer client visitor caller enduser requester")
USER_ROLES = CUSTOMER_ROLES | word_set("user human prompter usr seeker")

# Roles, titles and what else people put in a contact's name.
NOT_NAMES = (SYSTEM_ROLES | TOOL_ROLES | ASSISTANT_ROLES | USER_ROLES) | word_set(
    "me you myself them they he she him her self other others both all everyone someone anonymous anon unknown none "
    "null deleted account speaker person participant member guest host friend partner stranger narrator listener "
    "interviewer interviewee teacher student tutor doctor patient nurse therapist counselor counsellor coach buyer "
    "seller waiter clerk manager boss admin moderator mod developer tester worker mturk wizard apprentice persuader "
    "persuadee man woman boy girl male female child kid mom mum mother mama mommy mummy dad father papa daddy sister "
    "brother sis bro aunt auntie uncle grandma grandpa cousin son daughter wife husband babe baby love dear honey "
    "mr mrs ms miss dr prof sir jr sr the and of from for to at in on my our an de del der den la le el al da di van "
    "von work home office mobile cell phone new old big little team group family service services help care shop "
    "store sales info official app inbound outbound incoming outgoing sent received true false yes no one two first "
    "second facebook instagram discord slack telegram whatsapp just not what how why who this that your is it am are "
    "be we us as if or but with get got real very so too oh hey hi ok tech"
)
# Names that are everyday words too, and so count only where their capital letter marks them.
WORD_NAMES = word_set(
    "will may mark bill hope joy grace faith rose april june august summer autumn dawn sky rain sunny happy lucky art "
    "bob pat sue rob ray jack frank rich nick chase hunter guy penny holly ivy lily daisy amber ruby pearl crystal "
    "jade ginger cherry olive max gene drew don dean earl grant wade miles lane reed cliff chip buck carol robin angel "
    "star king young long white black brown green gray grey wood stone hill park day best good can do ben dan "
    "ali mal mia sol luz pia per son sun win bo jo"
)
