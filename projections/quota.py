"""How much of the model's context one tool result may take."""

import math
from dataclasses import dataclass

from steadrun.projections.gauge import CHARACTERS_PER_TOKEN

SMALLEST_RESULT = 400
ROUND_SHARE = 0.25
"""Of the context's budget, for all the results of one round."""
REFERENCE_BUDGET = 48_000
"""The quotas are for this many tokens, and grow with a larger budget."""


@dataclass(frozen=True, slots=True)
class Quota:
    characters: int = 6000
    matches: int = 15


_BY_USAGE = (
    (0.5, Quota(6000, 15)),
    (0.7, Quota(3000, 8)),
    (0.85, Quota(1500, 5)),
    (0.95, Quota(800, 3)),
    (math.inf, Quota(SMALLEST_RESULT, 2)),
)


def quota(tokens: int, budget: int, calls: int) -> Quota:
    """What a built-in tool should fit its result to. N calls share ceil(N / 2) quotas."""
    base = next(allowed for below, allowed in _BY_USAGE if tokens < below * budget)
    scale = max(1, budget / REFERENCE_BUDGET)
    shared = int(base.characters * scale * math.ceil(calls / 2) / calls)
    characters = min(max(shared, SMALLEST_RESULT), ceiling(budget, calls))
    return Quota(characters, int(base.matches * scale))


def ceiling(budget: int, calls: int) -> int:
    """The characters past which any tool's result is cut, as it enters the context."""
    return max(SMALLEST_RESULT, int(ROUND_SHARE * budget * CHARACTERS_PER_TOKEN / calls))
