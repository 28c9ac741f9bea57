"""The part of an agent that the log does not hold."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field
from typing import Any

from steadrun.errors import Refused
from steadrun.events.profile import Profile
from steadrun.profiles.policies import Policy
from steadrun.profiles.skills import Skill
from steadrun.profiles.strategies import Gate
from steadrun.projections.state import RunState
from steadrun.providers.scripted import ScriptedModel
from steadrun.tools.function import Tool
from steadrun.tools.terminal.terms import Terms, together


@dataclass(frozen=True)
class Code:
    tools: tuple[Tool[..., Any], ...] = ()
    resources: Any = None
    """A factory, or a context manager."""
    resources_key: Hashable = None
    """Equal for the factories whose work an actor shares."""
    script: ScriptedModel | None = None
    output: type | None = None
    variables: Any = None
    """Their type."""
    policies: tuple[Policy, ...] = ()
    gates: Mapping[str, Gate] = field(default_factory=dict)
    gate: Gate | None = None
    """On its answer."""
    skills: Mapping[str, Skill] = field(default_factory=dict)
    parts: Mapping[str, "Code"] = field(default_factory=dict)
    workflow: Any = None
    part_profiles: Mapping[str, Profile] = field(default_factory=dict)
    """A workflow records its agents as they are when it comes to start each."""

    def __post_init__(self) -> None:
        # The terms travel with the code and not in the log, since a variable may be a secret.
        if (terms := together(policy._terms() for policy in self.policies)) != Terms():
            bound = (it.under(terms) if hasattr(it, "under") else it for it in self.tools)
            object.__setattr__(self, "tools", tuple(bound))

    def of(self, state: RunState) -> "Code":
        """Return the code of one run, given that of its root."""
        code = self
        for part in state.setup.path:
            if part not in code.parts:
                raise Refused(f"run {state.run_id} needs {part!r}, which the agent no longer has")
            code = code.parts[part]
        return code
