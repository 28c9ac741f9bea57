"""A model request. It is rebuilt from the log, which keeps only its hash."""

import json
from dataclasses import dataclass
from functools import cached_property

from steadrun.events.profile import Profile, Sampling, ToolSpec
from steadrun.events.transcript import Transcript, digest_of


@dataclass(frozen=True)
class Preamble:
    """What stays the same from one request of a run to the next."""

    instructions: str
    tools: tuple[ToolSpec, ...]
    sampling: Sampling

    @classmethod
    def of(cls, profile: Profile) -> "Preamble":
        return cls(profile.instructions, profile.tools, profile.sampling)

    @cached_property
    def digest(self) -> bytes:
        tools = [(spec.name, spec.description, spec.parameters) for spec in self.tools]
        shown = [self.instructions, tools, self.sampling.model_dump(exclude_defaults=True)]
        return digest_of(json.dumps(shown, sort_keys=True).encode())


@dataclass(frozen=True, slots=True)
class ModelRequest:
    model: str
    preamble: Preamble
    messages: Transcript
    allow_tools: bool = True
    turn: int = 0
    """How many replies the run has recorded before this request."""

    @property
    def hash(self) -> str:
        """Covers what the model is shown, and not which model it is."""
        mode = b"tools" if self.allow_tools else b"text"
        return digest_of(self.preamble.digest, self.messages.digest, mode).hex()
