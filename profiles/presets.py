"""The agents that come with steadrun."""

from dataclasses import dataclass

from steadrun.events.profile import Budget

DEFAULT = "chat"


@dataclass(frozen=True)
class Preset:
    instructions: str
    budget: Budget


PRESETS = {
    "chat": Preset(
        instructions="You are a helpful assistant. Answer directly, and say when you are unsure.",
        budget=Budget(rounds=8, seconds=120),
    ),
}
