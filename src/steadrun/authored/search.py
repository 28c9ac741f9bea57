"""Ranking installed tools against a few words."""

import re
from collections.abc import Iterable

from steadrun.events.authored import Definition

PER_TERM, PER_NAME_HIT = 10, 5


def ranked(definitions: Iterable[Definition], query: str) -> list[tuple[int, Definition]]:
    """Return the matches with their scores, best first. A blank query matches every tool."""
    terms = set(re.findall(r"[^\W_]+", query.casefold()))
    scored = [(_score(definition, terms), definition) for definition in definitions]
    matches = (pair for pair in scored if pair[0] or not query.strip())
    return sorted(matches, key=lambda pair: (-pair[0], pair[1].name))


def _score(definition: Definition, terms: set[str]) -> int:
    name = definition.name.casefold()
    text = f"{name} {definition.description} {definition.long_description}".casefold()
    return sum(PER_TERM * (term in text) + PER_NAME_HIT * (term in name) for term in terms)
