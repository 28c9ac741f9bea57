"""The profile: all of an agent except its code, recorded when a run starts."""

from typing import Annotated, Any, Literal

from pydantic import Field, PositiveFloat, PositiveInt, ValidationError

from steadrun.errors import SetupError, explain
from steadrun.events.base import Value

Effect = Literal["read", "idempotent", "write"]

PORTABLE_TOOL_NAME = r"^[A-Za-z_][A-Za-z0-9_-]{0,63}$"


class ToolSpec(Value):
    name: Annotated[str, Field(pattern=PORTABLE_TOOL_NAME)]
    description: str
    parameters: dict[str, Any]
    """A JSON Schema of an object."""
    effect: Effect = "write"
    approval: bool = False
    timeout: PositiveFloat | None = None
    screened: bool = False
    """Each call is screened first, which may refuse it or set its own effect and approval."""


class Budget(Value):
    """What a run may spend. None lifts a limit."""

    rounds: PositiveInt | None = 20
    """Model calls with their tool calls. The closing summary comes on top."""
    seconds: PositiveFloat | None = 300
    """Working time: not time queued, waiting for a person or dead."""

    def __init__(self, **limits: float | None) -> None:
        try:
            super().__init__(**limits)
        except ValidationError as error:
            raise SetupError(f"Budget: {explain(error)}") from None


class Sampling(Value):
    """Sent to the model only where the user set a value."""

    temperature: Annotated[float, Field(ge=0)] | None = None
    reasoning_effort: str | None = None
    max_output_tokens: PositiveInt | None = None


class OutputSpec(Value):
    """The shape that a run's answer must have."""

    name: str
    json_schema: dict[str, Any]


class ModelLimits(Value):
    """What the registry knew of a model when the run started. None is unknown."""

    window: PositiveInt | None = None
    max_output: PositiveInt | None = None
    input_usd: float | None = None
    """The most that one token can cost, whatever the cache does and however long the prompt."""
    output_usd: float | None = None


class Profile(Value):
    name: Annotated[str, Field(min_length=1)]
    model: str
    instructions: str = ""
    tools: tuple[ToolSpec, ...] = ()
    budget: Budget = Field(default_factory=Budget)
    sampling: Sampling = Field(default_factory=Sampling)
    output: OutputSpec | None = None
    fallback: tuple[str, ...] = ()
    lite_model: str | None = None
    """For summaries and small choices. None means the main model."""
    limits: ModelLimits = Field(default_factory=ModelLimits)
    """The tightest over the model and its fallbacks."""

    @property
    def models(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys([self.model, *self.fallback, self.lite_model or self.model]))

    def tool(self, name: str) -> ToolSpec | None:
        return next((spec for spec in self.tools if spec.name == name), None)
