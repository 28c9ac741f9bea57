"""What a plan's three roles must reply, and how a step refers to an earlier one."""

from typing import Any, Literal

from pydantic import BaseModel, JsonValue
from pydantic_core import from_json

from steadrun.events.profile import OutputSpec

MAX_STEPS = 50
REFERENCE = "$fromStep"


class PlannedCall(BaseModel):
    tool: str
    arguments: dict[str, Any] = {}


class Step(BaseModel):
    id: str
    mode: Literal["single-tool", "parallel-tools", "reasoning", "finalize"]
    description: str = ""
    tool_calls: list[PlannedCall] | None = None
    reasoning: str | None = None


class Steps(BaseModel):
    steps: list[Step]


class Reflection(BaseModel):
    is_complete: bool
    reason: str = ""
    missing_items: list[str] = []


class Conclusion(BaseModel):
    summary: str
    success: bool
    next_actions: list[str] = []
    design_details: list[str] = []
    payload: Any = None


def shape_of(model: type[BaseModel]) -> OutputSpec:
    return OutputSpec(name=model.__name__, json_schema=model.model_json_schema())


class StepFailed(Exception):
    pass


def as_data(text: str) -> JsonValue:
    try:
        value: JsonValue = from_json(text, allow_inf_nan=False)
    except ValueError:
        return text
    return value


def resolved(value: Any, results: dict[str, JsonValue]) -> Any:
    """Replace each {"$fromStep": id, "path": "a.0.b"} with what it points to."""
    if isinstance(value, list):
        return [resolved(item, results) for item in value]
    if not isinstance(value, dict):
        return value
    if REFERENCE not in value:
        return {name: resolved(item, results) for name, item in value.items()}
    step, path = str(value[REFERENCE]), "" if value.get("path") is None else str(value["path"])
    if step not in results:
        raise StepFailed(f"it refers to {step!r}, which is no finished step")
    found = results[step]
    for name in path.split(".") if path else ():
        if isinstance(found, dict) and name in found:
            found = found[name]
        elif isinstance(found, list) and name.isdecimal() and int(name) < len(found):
            found = found[int(name)]
        else:
            raise StepFailed(f"the result of {step!r} has nothing at {path!r}")
    return found
