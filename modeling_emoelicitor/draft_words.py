"""The English word lists with which `draft_facts.py` reads a draft."""

import re


def _set(words: str) -> frozenset[str]:
    return frozenset(words.split())


def _numbered(words: str, start: int, step: int = 1) -> dict[str, int]:
    return {word: start + step * index for index, word in enumerate(words.split())}


NUMBERS = (
    _numbered("zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen", 0)
    | _numbered("sixteen seventeen eighteen nineteen", 16)
    | _numbered("twenty thirty forty fifty sixty seventy eighty ninety", 20, 10)
    | _numbered("first second third fourth fifth sixth seventh eighth ninth tenth eleventh twelfth", 1)
    | {"twice": 2, "dozen": 12, "hundred": 100, "thousand": 10**3, "million": 10**6, "billion": 10**9}
)
DAYS_AND_MONTHS = _set(
    "monday tuesday wednesday thursday friday saturday sunday "
    "january february march april may june july august september october november december"
)
SHORT_FORMS = {name[:size]: name for name in DAYS_AND_MONTHS for size in (3, 4, 5) if name[:size] != "satur"} | {
    "$": "dollar",
    "€": "euro",
    "£": "pound",
    "%": "percent",
    "min": "minute",
    "mins": "minute",
    "hrs": "hour",
    "till": "until",
}
# These are a day or a month only with a capital letter.
ALSO_PLAIN_WORDS = _set("may march sat sun wed mar")
TIMES = DAYS_AND_MONTHS | _set("today tonight tomorrow yesterday weekend morning afternoon evening noon midnight ago")
UNITS = _set("a.m p.m minute hour week month year dollar euro pound cent percent half quarter free")
# Words that bound a number or a date, by what they mean: "by Friday" is not "after Friday".
BOUNDS = {
    **dict.fromkeys(("before", "by", "until", "within", "under", "less", "most"), "<"),
    **dict.fromkeys(("after", "since", "over", "more", "least"), ">"),
    "next": "next",
    "last": "last",
}

NEGATIONS = _set("no not never nope nah none nothing nobody neither nor unable without unavailable impossible")
YES = _set("yes yeah yep yup sure fine ok okay absolutely certainly definitely course")
DOUBTS = _set("maybe perhaps probably possibly might unless if")

FUNCTION_WORDS = _set(
    """a an the this that these those there here it its i me my mine myself we us our ours you your yours yourself he
    him his she her hers they them their who whom whose what which when where why how am is are was were be been being
    do does did done doing have has had having will would shall should can could may must and or but so as because
    though although however then than too also just only even still yet already again now very really quite rather bit
    little lot much many some any all both each every either such own same other another to of in on at for from with
    about into onto out up down off around through between during via per like well anyway instead else one ones
    get got getting go going gone let make made need needs want way thing things something anything everything"""
)
# What a polite rewording adds without saying more.
COURTESIES = _set(
    """please sorry apologize apologise apology apologies thank thanks appreciate appreciated afraid unfortunately sadly
    happy glad pleased love hope hopefully understand understanding hear know kind kindly hi hello hey oh dear
    welcome inconvenience confusion misunderstanding trouble frustration frustrating patience help assist
    assistance further information details recommend suggest suggestion try check contact reach seems seem looks
    look appears able possible currently moment time feel worth wish note reminder remind friendly take see give offer
    provide ask asking question issue matter concern care mind use scheduled available cost costs ensure
    ah letting confirm clarify accommodate mention mentioned previously decided actually simply regret inform"""
)
# Words that often open a sentence. With any other, a capital letter may mean a name.
OPENERS = _set(
    """read call send bring come wait stop pay buy put tell say find fix redo finish start keep leave move pick drop
    book email ring text write sign fill submit return update restart reset click open close turn follow learn
    think talk speak show run set clean change cancel order deal figure sort stay remember forget busy wrong late
    sounds told said asked sent left saw went came forgot broken full closed right quit hurry listen"""
)
# Phrases whose "no" or "not" answers nothing.
PLEASANTRIES = re.compile(
    r"\b(?:no (?:worries|problem|trouble|rush)|not a problem|do not (?:worry|hesitate)|(?:make|making|be) sure"
    r"|(?:sorry|sad) to hear\b[^,.!?;]*|if you (?:have|need) any[^,.!?;]*|if (?:that|this) (?:works|helps|suits)"
    r"|if you (?:could|would|do not mind)|if possible)",
    re.IGNORECASE,
)
# Impatience and insults, which a rewording may drop.
BRUSH_OFFS = re.compile(
    r"\b(?:(?:(?:that|it|this) is )?not (?:my|our) (?:problem|fault|job|concern)"
    r"|(?:(?:that|it|this) is )?your (?:own )?(?:problem|fault|loss)|(?:i |we )?do not care"
    r"|(?:do not|stop|quit) (?:ask|bother|bugg?|nagg?|pester|whin|moan|complain|wast)\w*(?: (?:me|us|my time|again))*"
    r"|(?:as |like )?(?:i|we) (?:have )?(?:already )?(?:told you|said)(?: (?:this|that|so|already|before|twice))*"
    r"|i (?:am )?(?:so )?(?:sick|tired) of \w+ing(?: you| myself| it| this)?|i have (?:a life|better things to do)"
    r"|how many times\b[^,.!?;]*|(?:learn to|can you not|can you even|did you even|try) (?:read|look|listen)\w*"
    r"|(?:deal|live) with it|get over it|take it or leave it|figure it out|too bad|tough(?: luck)?(?=\s*[,.!]|$)"
    r"|use your (?:brain|head|eyes)|pay attention|grow up|calm down|end of (?:story|discussion)"
    r"|(?:it is )?not (?:that hard|rocket science)|obviously|clearly|seriously|honestly|frankly|literally|whatever"
    r"|duh|ugh|idiot\w*|stupid|dumb|moron|lazy|useless|pathetic|ridiculous|damn|bloody|fuck\w*)\b",
    re.IGNORECASE,
)
# A word that makes the sentence after it a rebuke. "Obviously not" would lose its sense without it.
SNEERS = re.compile(r"^(?:obviously|clearly|seriously|frankly|duh|ugh),? (?!not\b)(?P<next>\w)", re.IGNORECASE)
# These and the fillers are all that the checkpoint's own samples may add. The text has its contractions undone.
COURTEOUS_PHRASES = re.compile(
    r"\b(?:(?:(?:i|we) (?:am |are )?)?(?:(?:so|really|very) )?(?:sorry|apologi[sz]e|apologies)"
    r"(?: about (?:that|this)| for (?:any|the) (?:inconvenience|trouble))?(?:,? but)?"
    r"|(?:i|we) (?:am |are )?afraid|unfortunately|i understand(?: your (?:concern|frustration)s?)?(?=[,.!])"
    r"|thank(?:s| you)(?: for (?:asking|checking|understanding|your (?:patience|understanding)))?(?=[,.!]|$)"
    r"|(?:could|would) you(?= please| kindly)|please|kindly|happy to help|of course)\b",
    re.IGNORECASE,
)
FILLERS = _set("a an the it is are has have will and so on at for to that which")
BARE_NO = re.compile(r"no(?=[,.!]|$)", re.IGNORECASE)
# Not "Order 12 shipped", "Wait time is long" or "Don't know", which are no orders.
ORDER = re.compile(
    r"(?:ask|bring|send|try|tell|give|take|keep|redo|resubmit|wait (?:\d|for|until|till)\w*"
    r"|(?:do not|don['’]?t) (?:be|forget|bring|send|call|come|leave|use|touch|park|tell)"
    r"|(?:fix|check|pay|call|pick|use|move|book|return|clean|finish|sign|answer|drop|email|text|leave|cancel|get)"
    r" (?:it|them|the|an?|me|us|your|him|her|this|that|another|back|by|before))\b(?![-:])(?!.*\?$)",
    re.IGNORECASE,
)
REQUEST = re.compile(r"\b(?:please|(?:can|could|will|would) you|i (?:need|want))\b", re.IGNORECASE)
WARMTH = re.compile(
    r"\b(?:sorry|apolog|thank|appreciat|afraid|glad|happy to|love to|no (?:rush|worries)|proud)|:\)", re.IGNORECASE
)
