"""Rules that pick sentences worth keeping. They miss many, so that they are seldom wrong."""

import re
from collections.abc import Iterator, Sequence

from steadrun.events.memory import Claim
from steadrun.projections.memory.words import words

LONGEST_PROMPT = 2000
"""A longer one is mostly pasted material, whose "I" is somebody else."""
LONGEST_REPORT = 20_000
LONGEST_SENTENCE = 300
MOST_CLAIMS = 5

_QUOTED = re.compile(r"```.*?(?:```|\Z)|^[ \t]*>[^\n]*", re.DOTALL | re.MULTILINE)
_SPEECH = re.compile(r'"[^"]*"|\u201c[^\u201d]*\u201d')
_HANDS_OVER_TEXT = re.compile(
    r"\b(?:translate|proofread|rewrite|rephrase|summari[sz]e|classify|pretend|role-?play|imagine"
    r"|reply to|wrote|writes|said|says)\b|:[ \t]*\n",
    re.IGNORECASE,
)
_BREAK = re.compile(r"(?<=[.!?])\s+|\n")
_LEAD_IN = re.compile(
    r"^(?:[-*\u2022]\s+|\d+[.)]\s+|(?:also|and|ok|okay|actually|btw|by the way|fyi|hi|no)[,:]? )+",
    re.IGNORECASE,
)
_PASSING = re.compile(
    r"\?|\b(?:if|maybe|perhaps|might|whether|this time|for now|today|tonight|here|this one)\b"
    r"|\b(?:it|that|this|these|those|them|one|former|latter)\W*$",
    re.IGNORECASE,
)

_Rule = tuple[str, int, re.Pattern[str]]


def _rule(kind: str, importance: int, *openings: str) -> _Rule:
    return kind, importance, re.compile(rf"(?:{'|'.join(openings)})\s+\S", re.IGNORECASE)


_STATED = (
    _rule(
        "preference",
        5,
        r"(?:I|we) (?:(?:really|always|generally|usually|much|do not|don't|no longer) )?prefer",
        r"(?:I|we) (?:always|never|only|no longer) (?:use|want|write)",
        r"(?:my|our) (?:preferred|favou?rite) \w+(?: \w+)? (?:is|are)",
        r"(?:from now on|going forward|in (?:the )?future),?(?= (?:please|always|never|use|do|"
        r"don't|answer|reply|write|call|keep|I want|we use))",
        r"(?:please )?(?:always|never) (?:use|answer|reply|respond|write|call me|address me)",
    ),
    _rule(
        "decision",
        5,
        r"(?:we|I)(?:'ve| have)? (?:decided (?:to|on|not to|against|that)|settled on)",
        r"we(?:'ve| have)? (?:agreed (?:to|on|that)|standardi[sz]ed on)",
        r"(?:we're|we are|we'll|we will) (?:going|go) with",
        r"decision:",
    ),
    _rule("fact", 5, r"(?:please )?remember(?: that|:|(?= (?:my|our) ))"),
)
_REPORTED = (
    _rule("suggestion", 5, r"(?:I|we) (?:recommend|suggest)", r"(?:recommendation|suggestion):"),
    _rule(
        "fact",
        4,
        r"(?:the|this) (?:project|codebase|repository|service|application) "
        r"(?:uses|depends on|requires|follows|does not use|is (?:written|built) (?:in|on|with))",
    ),
)


def stated_in(prompt: str) -> list[Claim]:
    """Return the preferences and decisions that the user states as their own."""
    if len(prompt) > LONGEST_PROMPT:
        return []
    own = _QUOTED.sub("\n", prompt)
    if handing_over := _HANDS_OVER_TEXT.search(own):
        own = "\n".join(_BREAK.split(own[: handing_over.end()])[:-1])
    # A quoted word or two belongs to its sentence. Longer quotations are someone's speech.
    own = _SPEECH.sub(lambda quote: quote[0] if len(quote[0].split()) <= 2 else "?", own)
    return list(_claims(own, _STATED))[:MOST_CLAIMS]


def reported_in(report: str) -> list[Claim]:
    """Return an analysis's suggestions, and its plain facts about the project."""
    return list(_claims(_QUOTED.sub("\n", report[:LONGEST_REPORT]), _REPORTED))[:MOST_CLAIMS]


def _claims(text: str, rules: Sequence[_Rule]) -> Iterator[Claim]:
    for piece in _BREAK.split(text.replace("\u2019", "'")):
        sentence = _LEAD_IN.sub("", piece.strip())
        if len(sentence) > LONGEST_SENTENCE or _PASSING.search(sentence):
            continue
        for kind, importance, opening in rules:
            if (found := opening.match(sentence)) and words(sentence[found.end() - 1 :]):
                yield Claim(text=sentence, type=kind, importance=importance)
                break
