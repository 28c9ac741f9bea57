"""What people told the agent, kept through compression.

It stays word for word while there is room. After that, what cannot be a standing rule goes first.
"""

import re
from collections.abc import Callable, Iterable, Iterator

from steadrun.events.messages import Message, PersonsResult, Prompt, Recap
from steadrun.events.profile import Profile
from steadrun.projections.context import head_and_tail
from steadrun.projections.gauge import CHARACTERS_PER_TOKEN, context_budget

SHARE_OF_CONTEXT = 0.25
TYPED_CHARACTERS = 2000
"""A longer message is mostly pasted material."""
ABRIDGED_CHARACTERS = 400
RULES_OF_A_LONG_MESSAGE = 20
HEADING = "What the user told you earlier, oldest first. It still holds, unless they took it back:"

_SENTENCE_END = re.compile(r"(?<=[.!?])\s+|(?<=\u3002)|\n")
_RULE = re.compile(
    r"(?i)\b(?:never|always|must\w*|do not|don['\u2019]?t|shouldn['\u2019]?t|should not|only|avoid"
    r"|rules?|forbidden|not allowed|no longer|from now on|going forward|make sure|remember"
    r"|whenever|every time|without asking|hands off|off.limits|stay (?:away|out)|leave .+ alone"
    r"|under no|you (?:may|can) now|their reason)\b|^(?:no|stop) "
)
_REQUEST = re.compile(
    r"(?i)\b(?:please|should|prefer|I want|I'd like|instead)\b"
    r"|^(?:use|keep|write|answer|reply|speak|call|ask|stick|be|put|name|run|skip|ignore)\b"
)
_ENGLISH = re.compile(r"(?i)\b(?:the|and|of|to|you|it|what|how|this|that|with|for|is|thanks)\b")


def room_for_instructions(profile: Profile) -> int:
    return int(SHARE_OF_CONTEXT * context_budget(profile) * CHARACTERS_PER_TOKEN)


def told_in(messages: Iterable[Message]) -> Iterator[str]:
    for message in messages:
        if isinstance(message, Recap):
            yield from message.told
        elif isinstance(message, PersonsResult):
            yield f"On your call of {message.tool}: {message.text.removeprefix('Error: ')}"
        elif isinstance(message, Prompt):
            yield message.text


def recap(account: str, told: Iterable[str], room: int) -> Recap:
    kept = _fitted(list(dict.fromkeys(reversed(list(told))))[::-1], room)
    lines = [account, HEADING, *(f"- {text}" for text in kept)] if kept else [account]
    return Recap(text="\n".join(lines), account=account, told=kept)


def abridged(text: str, limit: int = ABRIDGED_CHARACTERS) -> str:
    """Return a message's two ends, and the rules from between them."""
    ends = head_and_tail(text, limit)
    shorter = "\n".join([ends, *(rule for rule in _rules_in(text) if rule not in ends)])
    return shorter if len(shorter) < len(text) else text


def _fitted(told: list[str], room: int) -> tuple[str, ...]:
    """Rules stay even where they do not fit: better a run that overflows than one that strays."""
    excess = sum(map(len, told)) - room
    oldest = range(len(told))
    longest = sorted(oldest, key=lambda place: -len(told[place]))
    steps: list[tuple[Iterable[int], Callable[[str], str]]] = [
        (longest, lambda text: abridged(text) if len(text) > TYPED_CHARACTERS else text),
        (oldest, lambda text: text if _may_instruct(text) else ""),
        (oldest, lambda text: " ".join(_rules_in(text))),
    ]
    for order, shorten in steps:
        for place in order:
            if excess <= 0:
                break
            shorter = shorten(told[place])
            excess, told[place] = excess - len(told[place]) + len(shorter), shorter
    return tuple(filter(None, told))


def _may_instruct(text: str) -> bool:
    """The patterns know only English, so any other language may."""
    sentences = _SENTENCE_END.split(text)
    known = any(_RULE.search(one) or _REQUEST.search(one) for one in sentences)
    return known or not _ENGLISH.search(text)


def _rules_in(text: str) -> list[str]:
    sentences = (sentence.strip() for sentence in _SENTENCE_END.split(text))
    rules = list(dict.fromkeys(filter(_RULE.search, sentences)))
    if len(text) <= TYPED_CHARACTERS:
        return rules
    half = RULES_OF_A_LONG_MESSAGE // 2
    outermost = dict.fromkeys([*rules[:half], *rules[-half:]])
    return [head_and_tail(rule, ABRIDGED_CHARACTERS) for rule in outermost]
