"""Strategies as a profile records them. `part` names a profile among its parts; None is itself."""

from typing import Annotated, Literal

from pydantic import Field, JsonValue, PositiveInt

from steadrun.events.base import Value, rare
from steadrun.events.spending import Budget


class SingleSpec(Value):
    kind: Literal["single"] = "single"
    phases: Literal["analyst", "generator"] | None = None
    grounding: Literal["observe", "guard", "off"] = "observe"
    undecided: tuple[str, ...] = ()
    """Recipes on each of which the run must record a decision before it answers."""

    @property
    def is_steered(self) -> bool:
        return bool(self.phases or self.undecided) or self.grounding == "guard"


class ItemSpec(Value):
    id: str
    label: str
    prompt: str
    tier: int = 1
    budget: Budget | None = None
    part: str | None = None


class FanOutSpec(Value):
    kind: Literal["fan_out"] = "fan_out"
    items: tuple[ItemSpec, ...]
    concurrency: PositiveInt | None = None


class StageSpec(Value):
    name: str
    prompt: str = ""
    part: str
    gated: bool = False
    own_budget: bool = True
    """Otherwise it has the pipeline's."""
    retry_budget: Budget | None = None


class PipelineSpec(Value):
    kind: Literal["pipeline"] = "pipeline"
    stages: tuple[StageSpec, ...]


class AdaptiveSpec(Value):
    kind: Literal["adaptive"] = "adaptive"
    fan_out: FanOutSpec | None = None
    pipeline: PipelineSpec | None = None


class PlanSpec(Value):
    """Holds the instructions of the three roles."""

    kind: Literal["plan"] = "plan"
    planner: str
    reflector: str
    finalizer: str


PortType = Literal["text", "json", "image", "any"]
NodeAction = Literal[
    "input",
    "buffer",
    "view",
    "join",
    "generate",
    "tool",
    "agent",
    "branch",
    "each",
    "collect",
    "pick",
]


class Wire(Value):
    """The edge that reaches an input port."""

    port: str
    type: PortType
    source: str
    """A node's id."""
    side: bool | None = rare(None)
    """From a branch: it carries a value only if the test came out so."""
    gates: bool = rare(False)
    """It brings no value, and the node runs only if it arrives."""


class NodeSpec(Value):
    id: str
    action: NodeAction
    wires: tuple[Wire, ...] = ()
    config: dict[str, JsonValue] = Field(default_factory=dict)
    output: PortType = "any"
    target: str | None = None
    """The tool that it calls, or the part that runs it."""
    loop: str | None = rare(None)
    """The node for each of whose items it runs."""


class FlowSpec(Value):
    kind: Literal["flow"] = "flow"
    nodes: tuple[NodeSpec, ...]
    """Each comes after its sources."""


class DirectedSpec(Value):
    """A tool says what comes next: questions for a model, a flow to try, or the ending."""

    kind: Literal["directed"] = "directed"
    director: str
    brief: dict[str, JsonValue] = Field(default_factory=dict)
    """What the director works from, so that a changed resource changes no run."""


class WorkflowSpec(Value):
    """A Python function says what comes next."""

    kind: Literal["workflow"] = "workflow"
    source: str = ""
    """A hash of its text. Steps are what is compared on a resume, and not this."""
    takes_text: bool = True
    """Otherwise its prompt is its input as JSON."""


StrategySpec = Annotated[
    SingleSpec
    | FanOutSpec
    | PipelineSpec
    | AdaptiveSpec
    | PlanSpec
    | FlowSpec
    | DirectedSpec
    | WorkflowSpec,
    Field(discriminator="kind"),
]
