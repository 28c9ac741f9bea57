"""Text as words: what two texts share, and how well one answers a query."""

import re
import unicodedata
from dataclasses import dataclass

LONGEST_WORD = 40
QUERY_WORDS = 48
SHORTEST_SUBSTRING = 3
SAME_TOPIC = 0.75

_UNSPACED = "\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff"
_TOKEN = re.compile(rf"[{_UNSPACED}]+|[^\W_{_UNSPACED}]+(?:\+\+|#)?")
_IS_UNSPACED = re.compile(f"[{_UNSPACED}]")
_CONTRACTED_NOT = re.compile(r"\b(?:can['\u2019]?t|cannot|won['\u2019]t|dont)\b|n['\u2019]t\b")
_ENDING = re.compile(r"(?<=[a-z]{3})(?:ing|ed|ies|es|e|y|(?<!s)s)$")
_CONTROLS = re.compile(r"[\x00-\x1f\x7f]")
_NEGATIONS = frozenset({"not", "no", "never", "avoid", "avoids"})
_FILLER = frozenset(
    re.findall(
        r"\w+",
        "a about also always am an and any anymore are as at be been but by can could d did do "
        "does for from had has have how i if in is it its ll longer m me my now of on or our "
        "please re s should so that the their them there these they this to us ve was we were "
        "what when where which who why will with would you your",
    )
)


def one_line(text: str, limit: int) -> str:
    line = " ".join(_CONTROLS.sub(" ", text[: 20 * limit]).split())
    return line if len(line) <= limit else f"{line[: limit - 1]}…"


def tokens(text: str) -> list[str]:
    folded = unicodedata.normalize("NFKC", text).casefold()
    return _TOKEN.findall(_CONTRACTED_NOT.sub(" not", folded))


def phrase(text: str) -> str:
    """Padded, so that `in` between two phrases matches whole words."""
    return f" {' '.join(tokens(text))} "


def words(text: str) -> list[str]:
    """Return the distinct stems that carry meaning. Scripts without spaces give pairs."""
    found: list[str] = []
    for token in tokens(text):
        if _IS_UNSPACED.match(token):
            found += (token[at : at + 2] for at in range(max(1, len(token) - 1)))
        elif token not in _FILLER and token not in _NEGATIONS:
            found.append(_ENDING.sub("", token)[:LONGEST_WORD])
    return list(dict.fromkeys(found))


def is_negated(text: str) -> bool:
    return sum(token in _NEGATIONS for token in tokens(text)) % 2 == 1


def jaccard(one: str, other: str) -> float:
    ours, theirs = set(words(one)), set(words(other))
    return len(ours & theirs) / max(1, len(ours | theirs))


def says_all_of(whole: str, part: str) -> bool:
    if not tokens(part):
        return part in whole
    return phrase(part) in phrase(whole) and is_negated(part) == is_negated(whole)


def similarity(one: str, other: str) -> float:
    if one == other:
        return 1
    contained = says_all_of(one, other) or says_all_of(other, one)
    return min(1, jaccard(one, other) + 0.3 * contained)


def contradicts(one: str, other: str) -> bool:
    return is_negated(one) != is_negated(other) and jaccard(one, other) >= SAME_TOPIC


@dataclass(frozen=True, slots=True)
class Query:
    text: str
    phrase: str
    words: tuple[str, ...]

    @classmethod
    def of(cls, text: str) -> "Query":
        found, half = words(text), QUERY_WORDS // 2
        # A long prompt says what it wants at its start or at its end.
        return cls(text, phrase(text), tuple(dict.fromkeys([*found[:half], *found[-half:]])))

    def relevance(self, its_phrase: str, its_words: str) -> float:
        """`its_words` are joined and padded with spaces."""
        whole = 0.4 if self.phrase.strip() and self.phrase in its_phrase else 0
        inside = [word for word in self.words if word in its_words]
        overlap = sum(f" {word} " in its_words for word in inside) / max(1, len(self.words))
        hits = sum(len(word) >= SHORTEST_SUBSTRING for word in inside)
        return min(1, 0.5 * overlap + whole + min(0.3, 0.1 * hits))

    def relevance_of(self, text: str) -> float:
        return self.relevance(phrase(text), f" {' '.join(words(text))} ")
