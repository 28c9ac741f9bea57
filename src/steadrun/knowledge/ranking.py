"""Searching texts with BM25, and telling when two recipes say the same."""

import math
import re
from collections import Counter
from collections.abc import Iterable, Sequence

from steadrun.events.knowledge import Draft
from steadrun.knowledge.recipes import LIVE, Recipe

SATURATION, LENGTH_WEIGHT = 1.2, 0.75
DUPLICATE_SIMILARITY = 0.7

_PLURAL = re.compile(r"((?<=x)|(?<=ss)|(?<=[cs]h))es$|(?<!s)s$")
_CASE_CHANGE = re.compile(r"(?<=[a-z0-9])(?=[A-Z])")
# Scripts that are written without spaces are matched character by character.
_WORD = re.compile(r"[\u3040-\u9fff\uac00-\ud7af]|[^\W_\u3040-\u9fff\uac00-\ud7af]+")


def words(text: str) -> list[str]:
    found = _WORD.findall(_CASE_CHANGE.sub(" ", text).casefold())
    return [_PLURAL.sub("", word) if len(word) > 3 else word for word in found]


def ranked(query: str, texts: Sequence[str]) -> list[int]:
    """Return the positions of the texts that match, best first."""
    documents, wanted = [Counter(words(text)) for text in texts], set(words(query))
    usual = sum(document.total() for document in documents) / max(1, len(documents)) or 1
    holders = Counter(word for document in documents for word in wanted & document.keys())
    scores = [
        sum(
            math.log(1 + (len(documents) - holders[word] + 0.5) / (holders[word] + 0.5))
            * document[word]
            * (SATURATION + 1)
            / (
                document[word]
                + SATURATION * (1 - LENGTH_WEIGHT + LENGTH_WEIGHT * document.total() / usual)
            )
            for word in sorted(wanted & document.keys())
        )
        for document in documents
    ]
    return sorted((n for n, score in enumerate(scores) if score), key=lambda n: -scores[n])


def search(recipes: Iterable[Recipe], query: str) -> list[Recipe]:
    live = [recipe for recipe in recipes if recipe.state in LIVE]
    texts = [
        " ".join(
            [
                r.title,
                _gist(r),
                r.trigger,
                r.when_clause,
                r.markdown,
                *r.tags,
                *(c.path for c in r.citations),
                *(f"{it.type} {it.to} {it.evidence}" for it in r.relations),
            ]
        )
        for r in live
    ]
    return [live[position] for position in ranked(query, texts)]


def duplicate_of(draft: Draft, recipes: Iterable[Recipe]) -> Recipe | None:
    """A rejected recipe counts too, so that it does not come back at every scan."""
    ours = set(words(_gist(draft)))
    for recipe in (recipe for recipe in recipes if recipe.state != "deprecated"):
        theirs = set(words(_gist(recipe)))
        if len(ours & theirs) >= DUPLICATE_SIMILARITY * len(ours | theirs):
            return recipe
    return None


def _gist(draft: Draft) -> str:
    return f"{draft.title} {draft.description} {draft.do_clause}"
