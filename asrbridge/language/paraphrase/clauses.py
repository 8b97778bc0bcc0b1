"""Paraphrase a sentence by reordering its clauses, or by changing its voice or construction."""

import re
from collections.abc import Iterator

from asrbridge.language.paraphrase.rules import inflect_verb

_SUBORDINATOR = (
    r"(?:if|when|whenever|before|after|once|while|until|unless|during|because of|due to|owing to"
    r"|in case of|in the event of|for (?:your|safety|security|more|further|\w+(?= purposes)))"
)
_CLAUSE_WORDS = r"and|or|but|so|then|who|which|that|if|when|whenever|whether|because"
_CLAUSE = rf"(?:(?!\b(?:{_CLAUSE_WORDS}|it|them|they)\b)[^,;:\"]|(?<=\d):)+"
"""One clause, with no pronoun that a move would put before its antecedent."""
_MAIN_CLAUSE = rf"(?=\S+ \S+ \S){_CLAUSE}"
_BINDS_NEXT_CLAUSE = (
    r"until|thanks?|sorry|apologi[sz]e|ask|know|tell|check|see|wonder|looks?|named|even|only|just|shortly|soon|minutes|hours?"
    r"|not .* (?:because|due|owing)|(?:is|are) due"
)
_AUXILIARIES = r"is|are|was|were|will|must|should|may|can|has|have"
_AUDIENCE = r"(?:all )?(?:passenger|customer|visitor|guest|patient|student|driver|resident|parent)s"
_TIME = (
    r"(?:(?:later|earlier) )?"
    r"(?:to(?:day|night|morrow)|this (?:morning|afternoon|evening|week|weekend))"
    r"|(?:every|next) \w*(?:day|morning|evening|night|week|month|hour)|on [A-Z]\w+days?"
    r"|(?:in|within) (?:about |approximately |around )?(?:[\w-]+|a few|half an) (?:minutes|hours?)"
    r"|(?:tomorrow|on [A-Z]\w+day) (?:morning|afternoon|evening|night)|at (?:the moment|weekends)"
    r"|(?:from|between) [\w:]+(?: [ap]m)? (?:to|and|until) [\w:]+ [ap]m|at \d+[:.]\d\d"
    r"|at (?:noon|midnight|sunset|dusk|dawn|night|[\w:]+ (?:o'clock|[ap]m))"
)
_BINDS_TIME = (
    r"not|thanks?|sorry|apologi[sz]e"
    rf"|(?:for|from|to|of|by|until|till|before|after|since|than|early) (?:{_TIME})"
)
_BINDS_INFINITIVE = (
    r"not|never|sure|remember|try|free|ready|able|about|going|ha(?:ve|s)|\w+ed|need|want|wish|like"
    r"|how|ask|tell|allow|time|is|are"
)
_PURPOSE_VERBS = (
    r"access|activate|allow|avoid|begin|book|call|cancel|change|check|complete|confirm|continue"
    r"|enter|find|finish|get|hear|help|keep|leave|let|make|open|pay|prevent|protect|reach|receive"
    r"|reduce|release|report|request|save|see|speak|start|stop|unlock"
)
_STATE = (
    r"(?:is|are|be|been) (?:(?:not|now|\w+ly) )?(?:allowed|permitted|prohibited|forbidden|banned"
    r"|required|available|expected|forecast|served|sold|provided|found|reported|detected|worn"
    r"|operating|working|possible|likely|on sale|in (?:progress|operation|use)|taking place)"
)
"""A locative after one of these modifies the clause, so it can be fronted."""
_LOCATIVE = (
    r"(?:in|on|at|near|behind|inside|outside|along|across|throughout|beyond) "
    r"(?:the|this|these|our|all) (?:(?!(?:by|for|to|until|from|as)\b)[\w'-]+ ?){1,5}"
)
_NOUN_PHRASE = (
    rf"(?:(?!(?:{_AUXILIARIES}|{_CLAUSE_WORDS}|please|there|it|they|you|we|no|not|only)\b)"
    r"[\w'-]+ ){1,6}"
)
"""A subject with no negation or pronoun, and its trailing space."""
_DEFINITE = rf"(?=(?:the|our|your) ){_NOUN_PHRASE}"
_OBJECT = r"(?:the|your|all|any) (?:(?!(?:in|on|at|to|for|of|and|or|now)\b)[a-z]+ )?[a-z]+(?<!ly)"
_OBJECT_END = (
    r"(?<! now)(?<! here)(?<! today)(?<! please)(?<! road)(?<!way)"
    r"(?= (?:before|when|while|during|until|if) |$)"
)
_EVENT_VERBS = "arrive|begin|close|depart|end|finish|land|leave|open|reopen|resume|start|terminate"
_OPENER = re.compile(
    r"((?:ladies and gentlemen|good (?:morning|afternoon|evening)|(?:your )?attention|caution"
    r"|warning|sorry|hello|unfortunately|please note|(?:just )?a reminder|watch out)"
    r"(?: [a-z]+){0,2}(?:, (?:please|everyone|folks))?[,:] )(.+)"
)
_PATTERNS = {
    rf"(?!.*\b(?:no|only)\b)({_CLAUSE} {_STATE}) ({_LOCATIVE})": r"\2, \1",
    rf"((?:please )?(?:do not|don't) (?:smoke|run|swim|park|eat|drink|cycle)) ({_LOCATIVE})": (
        r"\2, \1"
    ),
    rf"({_LOCATIVE}|from [^,;:]+), ({_CLAUSE})": r"\2 \1",
    rf"({_CLAUSE} (?:closed|open|suspended|unavailable|out of \w+)) "
    rf"((?:until|from(?= \d| [A-Z]\w+day)|for(?= [a-z]+(?:ing|ance|ion|airs)$)) {_CLAUSE})": (
        r"\2, \1"
    ),
    # Existential and locative sentences
    rf"(?=an? )({_NOUN_PHRASE})(is) ((?!going|being)(?:[a-z]+ing|parked|available) {_CLAUSE})": (
        r"there \2 \1\3"
    ),
    rf"(?!(?:the|this|these|our|your|all|an?) )(?=[a-z])({_NOUN_PHRASE})(is|are|will be) "
    rf"((?:available|on sale|in progress|operating|working) (?:in|on|at|from|behind) {_CLAUSE})": (
        r"there \2 \1\3"
    ),
    rf"(?!(?:the|this|these|our|your|all) )(?=[a-z])({_NOUN_PHRASE})(?:is|are) expected "
    rf"(?!to )({_CLAUSE})": r"we expect \1\2",
    rf"({_NOUN_PHRASE})(?:is|are) (?:located |situated |stored |kept )?"
    r"((?:on (?=(?:the|your) (?:\w+ floor|left|right)|level)|under (?=your seat)"
    r"|(?:next to|opposite|behind"
    rf"|beside|near|at the (?:\w+ )?(?:end|front|back|rear) of) (?=the |your )){_CLAUSE})": (
        r"you will find \1\2"
    ),
    rf"({_NOUN_PHRASE})(?:is|are) available ((?:from|at) (?:the|our|all|reception)[^,;:]*)": (
        r"you can get \1\2"
    ),
    rf"(?=your )({_NOUN_PHRASE})(?:is|are) (ready|waiting)\b([^,;:]*)": r"we have \1\2\3",
    r"there (?:is|are) ((?:currently )?)((?:no|an?|\w+ (?=delays))\b ?(?:[\w-]+ ){0,2}"
    r"(?:delays?|problem|fault|water|power|seats|spaces|tables|tickets|updates?)\b[^,;:]*)": (
        r"we \1have \2"
    ),
    # Adverb position and tense
    rf"({_CLAUSE} (?:is|are)) (now|still) ((?:open|closed|full|ready|available|over|boarding))": (
        r"\1 \3 \2"
    ),
    rf"({_CLAUSE} (?:is|are)) currently ({_CLAUSE})": r"at the moment, \1 \2",
    rf"({_CLAUSE} (?:is|are)) temporarily ({_CLAUSE})": r"for the time being, \1 \2",
    rf"({_CLAUSE} will) (?!not)({_CLAUSE}) (?<!very )(shortly|soon)": r"\1 \3 \2",
    rf"({_CLAUSE} will) (shortly|soon) ({_CLAUSE})": r"\1 \3 \2",
    rf"({_DEFINITE})({_EVENT_VERBS})(?:s|(?<=sh)es) "
    r"(?!.*\b(?:and|every|daily|[A-Z]\w+days)\b)((?:in [\w -]+ minutes|shortly|soon|here"
    r"|[^,;]*(?:today|tonight|tomorrow))[^,;]*)": r"\1will \2 \3",
    rf"({_NOUN_PHRASE})(?:is|are) being (repair|clean|test|check|inspect|investigat|process|record"
    rf"|updat|replac|load|prepar)ed((?: (?!.*\bby\b){_CLAUSE})?)": r"we are \2ing \1\3",
    # Particle and dative shifts
    rf"((?:.* )?(?:switch|turn|pick|put|take|fill|hand)) (off|up|away|out) ({_OBJECT})"
    rf"{_OBJECT_END}(.*)": r"\1 \3 \2\4",
    rf"((?:.* )?(?:switch|turn)) ({_OBJECT}) (off|on){_OBJECT_END}(.*)": r"\1 \3 \2\4",
    r"((?:.* )?(?:show|give|hand)) (your \w+) to (the (?:driver|nurse|cashier|guard|teacher))": (
        r"\1 \3 \2"
    ),
    # Reported requests and compound sentences
    rf"({_AUDIENCE}) are (?:(remind|inform)ed|(advise)d) (that .+)": r"we \2\3 \1 \4",
    r"(?:would|will|could|can) ((?!you\b)[^,;:]+) please ([^;:]+)": r"we ask \1 to \2",
    rf"({_CLAUSE}), and ((?:{_NOUN_PHRASE}|we |you |there )(?:{_AUXILIARIES}) .+)": (
        r"\1. Also, \2"
    ),
    r"(?!please)([^,;:]+), so (?!that)([^,;:]+)": r"\1. For this reason, \2",
    rf"({_NOUN_PHRASE})(?:is|are) (prohibit|forbid)(?:ed|den)( (?!from|to){_CLAUSE}|)": (
        r"we \2 \1\3"
    ),
    rf"({_SUBORDINATOR} [^,;:]+|{_TIME}|to \w+ [^,;:]+), ({_CLAUSE})": r"\2 \1",
    rf"(?!.*\b(?:{_BINDS_TIME})\b)({_MAIN_CLAUSE}?) ({_TIME})": r"\2, \1",
    rf"(?!.*\b(?:{_BINDS_NEXT_CLAUSE})\b)({_MAIN_CLAUSE}) "
    rf"((?:if|when|whenever|while|unless) (?:you|the|we) {_CLAUSE}"
    rf"|{_SUBORDINATOR} (?!.*\b(?:{_AUXILIARIES})\b){_CLAUSE})": r"\2, \1",
    rf"(?!please)({_CLAUSE}), so (?!that)([^,;:]+)": r"because \1, \2",
    rf"(?!.*\bnot\b)({_CLAUSE}) because (?!of)({_CLAUSE})": r"\2, so \1",
    r"((?:the|our) (?:next|last|final) \w+) (is|will be) ([A-Z][\w ]+)": r"\3 \2 \1",
    r"(there (?:is|are) [^,;:]+?) ((?:on|in|at) (?:the|this) [\w ]+)": r"\2, \1",
    r"([^,;:]+), but ([^,;:]+)": r"\1. However, \2",
    r"please (?!note|be aware|be advised)([^,;:]+)": r"\1, please",
    r"([^,;:]+), please": r"please \1",
    rf"({_AUDIENCE}) are (?:kindly )?(?:(ask|remind)ed|(advise)d) (to .+)": r"we \2\3 \1 \4",
    rf"({_AUDIENCE}) are (?:kindly )?requested (to .+)": r"we ask \1 \2",
    r"(?!you )((?:\w+ ){1,2})(?:is|are) not (?:allowed|permitted)\b ?([^,;:]*)": (
        r"we do not allow \1\2"
    ),
}
_PURPOSE = re.compile(
    rf"(?!.*\b(?:{_BINDS_INFINITIVE})\b)({_MAIN_CLAUSE}) (to (?:{_PURPOSE_VERBS}) {_CLAUSE})"
)
_PASSIVE = re.compile(
    rf"(?!(?:you|it|they|no|only)\b)(?!.*\b(?:by|and|or)\b)(?P<subject>{_CLAUSE}) "
    r"(?:(?P<modal>can|must|should|will|may)(?P<negation> not)? be|is|are"
    r"|(?P<perfect>ha(?:s|ve) been)) (?P<participle>\w+)(?P<rest>[^,;]*)"
)
_AGENTIVE_PASSIVE = re.compile(
    rf"({_NOUN_PHRASE})(must|should|will|may|can) be (\w+) by "
    r"((?:an?|the|our|your) (?:adult|parent|guardian|doctor|nurse|driver|crew|staff|teacher)|staff)"
    r"((?: (?:at|in|on|before|after|during) .+)?)"
)
_AGENTIVE_VERBS = "accompany approve assist call check collect escort inspect meet sign supervise"
_LISTENER_VERBS = """book buy carry claim collect complete declare display exchange fasten find fold
    hire keep leave make obtain order park pay place present purchase remove rent renew report
    reserve return show sign store stow submit supervise switch take turn use validate wash wear"""
_SPEAKER_VERBS = """announce answer call cancel charge check clean close collect confirm contact
    decline deliver destroy detect dispatch extend find hold inspect issue lock notify offer
    postpone process provide receive refund remove repair replace reschedule restore sell send serve
    show suspend test tow update"""
"""These are passives whose implied agent is the speaker, as the others' is the listener."""
_IRREGULAR_PARTICIPLES = {
    "bought": "buy",
    "cancelled": "cancel",
    "found": "find",
    "held": "hold",
    "kept": "keep",
    "left": "leave",
    "made": "make",
    "met": "meet",
    "paid": "pay",
    "sent": "send",
    "shown": "show",
    "sold": "sell",
    "taken": "take",
    "worn": "wear",
}


def reorder_clauses(sentence: str, is_imperative: bool) -> Iterator[str]:
    """Yield rewordings of `sentence`, which has no final punctuation and no initial capital."""
    if is_imperative and not re.match(
        r"thank|welcome|enjoy|(?:do|have) you|.*\bplease\b", sentence
    ):
        yield f"please {sentence}"
        if "," not in sentence:
            yield f"{sentence}, please"
    if match := _OPENER.fullmatch(sentence):
        if not _OPENER.fullmatch(match[2]):
            yield from (match[1] + text for text in reorder_clauses(match[2], False))
        return
    if match := _PURPOSE.fullmatch(sentence):
        yield match.expand(r"\2, \1")
    for pattern, template in _PATTERNS.items():
        if match := re.fullmatch(pattern, sentence):
            yield " ".join(match.expand(template).split())
    if match := _AGENTIVE_PASSIVE.fullmatch(sentence):
        subject, modal, participle, agent, rest = match.groups()
        if verb := _find_verb(participle, _AGENTIVE_VERBS):
            yield f"{agent} {modal} {verb} {subject.strip()}{rest}"
    if match := _PASSIVE.fullmatch(sentence):
        yield from _make_active(**match.groupdict(""))


def _make_active(
    subject: str, modal: str, negation: str, perfect: str, participle: str, rest: str
) -> Iterator[str]:
    agent, verbs = (
        ("we", _SPEAKER_VERBS) if modal in ("", "will", "may") else ("you", _LISTENER_VERBS)
    )
    if not modal and not perfect:
        verbs = "offer provide sell serve"  # Other present passives can denote a state.
    elif modal == "may":  # It gives the listener permission, unless the verb is one of these.
        verbs = "cancel inspect monitor record search tow"
    if verb := _find_verb(participle, verbs):
        predicate = f"have {participle}" if perfect else f"{modal}{negation} {verb}".strip()
        yield f"{agent} {predicate} {subject}{rest}"


def _find_verb(participle: str, verbs: str) -> str | None:
    """Return the one of the space-separated `verbs` that has this past `participle`."""
    irregular = _IRREGULAR_PARTICIPLES.get(participle)
    matches = (v for v in verbs.split() if v == irregular or inflect_verb(v)[-1] == participle)
    return next(matches, None)
