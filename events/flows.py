"""The events of flows, and the moves by which a director steers a run."""

from typing import ClassVar, Literal

from pydantic import Field, JsonValue

from steadrun.events.base import Value
from steadrun.events.strategies import FlowSpec
from steadrun.events.tree import Role, StepStarted

ADVISOR = "advisor"
"""The part of a directed run that is on the lite model."""
WAIT_TOOL = "flow_wait"

PREFLIGHT, DESIGNER, CONFIGURER = (
    "flow-preflight-validator",
    "flow-designer",
    "node-config-designer",
)
PROBER = "flow-prober"
FLOW_SKILLS = (PREFLIGHT, DESIGNER, CONFIGURER, PROBER)
"""Each is also a REF."""


class Change(Value):
    of: Literal["graph", "node", "edge"]
    action: Literal["started", "added", "changed", "removed", "finished"]
    subject: str
    snapshot: dict[str, JsonValue]
    """The flow's document after the change."""


class FlowChanged(StepStarted):
    """A step of a design that makes no call."""

    kind: ClassVar = "flow_changed"
    change: Change


class Question(Value):
    key: str
    prompt: str
    role: Role
    part: str | None = None


class Trial(Value):
    key: str
    flow: FlowSpec


class Closing(Value):
    summary: str
    value: dict[str, JsonValue] = Field(default_factory=dict)
    shortfall: str | None = None
    """Why the run is no success."""


class Move(Value):
    """A director's answer. The changes are announced first."""

    changes: tuple[Change, ...] = ()
    questions: tuple[Question, ...] = ()
    trial: Trial | None = None
    closing: Closing | None = None
