"""How much of the model's context one tool result may take."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Quota:
    characters: int = 6000
    matches: int = 15
