"""How full the model's context is, in tokens, with no tokenizer."""

import math
from dataclasses import dataclass

from steadrun.events.profile import Profile

CHARACTERS_PER_TOKEN = 3.5
UNKNOWN_WINDOW = 128_000
USABLE_SHARE = 0.75


def context_budget(profile: Profile) -> int:
    usable = int(USABLE_SHARE * (profile.limits.window or UNKNOWN_WINDOW))
    return min(usable, profile.compression.tokens or usable)


@dataclass(frozen=True, slots=True)
class Gauge:
    """The vendor's count of the latest request, and what that request weighed."""

    tokens: int = 0
    weight: int = 0
    size: int | None = None
    """Its bytes, while the conversation has only grown since."""

    def estimate(self, weight: int) -> int:
        if weight < self.weight:
            reckoned = self.tokens * weight / self.weight
        else:
            reckoned = self.tokens + (weight - self.weight) / CHARACTERS_PER_TOKEN
        # A server that silently truncates reports too few.
        return math.ceil(max(reckoned, weight / CHARACTERS_PER_TOKEN))
