"""A model request. It is rebuilt from the log, which keeps only its hash."""

import json
from dataclasses import dataclass
from functools import cached_property

from steadrun.events.profile import OutputSpec, Profile, Sampling, ToolSpec
from steadrun.events.transcript import Transcript, digest_of
from steadrun.tenancy import DEFAULT_TENANT


@dataclass(frozen=True)
class Preamble:
    """What stays the same from one request of a run to the next."""

    instructions: str
    tools: tuple[ToolSpec, ...]
    sampling: Sampling
    output: OutputSpec | None = None

    @classmethod
    def of(cls, profile: Profile) -> "Preamble":
        return cls(profile.instructions, profile.tools, profile.sampling, profile.output)

    @cached_property
    def _shown(self) -> bytes:
        tools = [(spec.name, spec.description, spec.parameters) for spec in self.tools]
        shown = [self.instructions, tools, self.sampling.model_dump(exclude_defaults=True)]
        if self.output:
            shown.append(self.output.json_schema)
        return json.dumps(shown, sort_keys=True).encode()

    @cached_property
    def digest(self) -> bytes:
        return digest_of(self._shown)

    @property
    def size(self) -> int:
        return len(self._shown)


@dataclass(frozen=True, slots=True)
class ModelRequest:
    model: str
    preamble: Preamble
    messages: Transcript
    allow_tools: bool = True
    turn: int = 0
    """How many replies the run has recorded before this request."""
    fallback: tuple[str, ...] = ()
    """The models to try next, in order, if this one is unavailable."""
    output_cap: int | None = None
    """All the output that the run's budget can pay for."""
    reserved: bool = False
    """One attempt is paid for. Once the vendor may have billed one, there must be no other."""
    can_wait: bool = False
    """Its run parks through an outage, and so should not be held at an open breaker."""
    tenant: str = DEFAULT_TENANT
    """Tenants take turns for a provider's places."""

    @property
    def max_output_tokens(self) -> int | None:
        """What to send the vendor. A hard budget relies on it."""
        limits = (self.output_cap, self.preamble.sampling.max_output_tokens)
        return min(filter(None, limits), default=None)

    @property
    def hash(self) -> str:
        """Covers what the model is shown, and not which model it is."""
        mode = b"tools" if self.allow_tools else b"text"
        return digest_of(self.preamble.digest, self.messages.digest, mode).hex()
