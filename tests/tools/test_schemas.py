from __future__ import annotations

import enum
import functools
import sqlite3
from datetime import date
from typing import Annotated, Literal

import pytest
from pydantic import BaseModel, Field

from steadrun import Agent, Budget, File, SetupError, ToolContext, tool
from steadrun.testing import call
from support.runs import results_seen, scripted


class Address(BaseModel):
    city: str


class Speed(enum.Enum):
    FAST = "fast"


@tool(effect="read")
def ship(whereabouts: ToolContext, count: int | None, to: Address | None = None) -> list:
    """Ship a parcel.

    Args:
        count: How many boxes.
    """
    return [whereabouts.run_id, count, type(to).__name__]


def test_postponed_hints_give_a_schema_without_the_context():
    schema = ship.spec.parameters
    assert ship.spec.description == "Ship a parcel."
    assert (list(schema["properties"]), schema["required"]) == (["count", "to"], ["count"])
    assert schema["properties"]["count"] == {
        "anyOf": [{"type": "integer"}, {"type": "null"}],
        "description": "How many boxes.",
    }
    assert schema["$defs"]["Address"]["properties"] == {"city": {"type": "string"}}


def test_the_context_is_injected_and_nested_values_arrive_as_models(runtime):
    steps = call("ship", count=2, to={"city": "Oslo"}), call("ship", count=1, whereabouts={})
    agent = scripted(*steps, "ok", tools=[ship])
    runtime.run(agent, "go", id="r")
    assert results_seen(agent)[0] == '["r", 2, "Address"]'
    assert "whereabouts: Extra inputs" in results_seen(agent)[1]


def test_arguments_become_the_types_that_the_hints_name(runtime):
    class Local(BaseModel):
        n: int

    def plan(
        day: date,
        /,
        speed: Speed,
        local: Local,
        schema: Literal["a"],
        _id: str,
        *,
        limit: Annotated[int, Field(le=5)] = 3,
    ) -> str:
        return repr((day, speed, local, schema, _id, limit))

    step = call("plan", day="2026-01-02", speed="fast", local={"n": 1}, schema="a", _id=17)
    agent = scripted(step, "ok", tools=[tool(plan)])
    runtime.run(agent, "go")
    assert results_seen(agent) == [repr((date(2026, 1, 2), Speed.FAST, Local(n=1), "a", "17", 3))]


def test_methods_partials_and_wrapped_functions_are_tools(runtime):
    class Counter:
        total = 10

        @tool(effect="read")
        def plus(self, n: int) -> int:
            return self.total + n

        def minus(self, n: int) -> int:
            return self.total - n

    def scale(n: int, by: int) -> int:
        return n * by

    async def later(n: int) -> int:
        return n

    @functools.wraps(later)
    def wrapped(**arguments):
        return later(**arguments)

    tools = [Counter().plus, Counter().minus, functools.partial(scale, by=3), wrapped]
    steps = [call(name, n=2) for name in ("plus", "minus", "scale", "later")]
    agent = scripted(steps, "ok", tools=tools)
    runtime.run(agent, "go")
    assert results_seen(agent) == ["12", "8", "6", "2"]
    assert [t.spec.effect for t in agent.tools] == ["read", "write", "write", "write"]


def test_a_tool_can_still_be_called_directly():
    context = ToolContext(run_id="r", call_id="c1", idempotency_key="k")
    assert ship(context, 1) == ["r", 1, "NoneType"]


def unresolvable(fine: int, order: Missing) -> None: ...  # noqa: F821
def not_json(database: sqlite3.Connection) -> None: ...
def variadic(**anything: int) -> None: ...
def takes_a_file(file: File) -> None: ...


@pytest.mark.parametrize(
    "make, told",
    [
        (lambda: tool(unresolvable), "parameter 'order' has a hint that does not resolve"),
        (lambda: tool(not_json), "parameter 'database' has a type that JSON cannot carry"),
        (lambda: tool(variadic), "parameter 'anything' cannot be described"),
        (lambda: tool(takes_a_file), "finds those in ToolContext.attachments"),
        (lambda: tool(range), "'range' has no signature"),
        (lambda: tool(lambda: 1), "tool '<lambda>': name"),
        (lambda: tool(effect="delete")(ship), "effect"),
        (lambda: tool(timeout=-1)(ship), "timeout"),
        (lambda: Agent(tools=[ship, ship]), "two tools are named 'ship'"),
        (lambda: Agent(tools=[17]), "must be a function"),
        (lambda: Agent(tools=ship), "tools must be a list"),
        (lambda: Agent(temperature=-1), "temperature"),
        (lambda: Agent(budget=Budget(rounds=0)), "rounds"),
    ],
)
def test_a_mistake_in_the_set_up_is_named_at_once(make, told):
    with pytest.raises(SetupError, match=told):
        make()
