"""`meta`: the model's view of its own tools, plan and earlier results."""

import json
from typing import Annotated

from pydantic import Field, JsonValue, NonNegativeInt

from steadrun.projections.plan import WorkPlan, current_plan, work_done
from steadrun.tools.context import ToolContext
from steadrun.tools.function import tool
from steadrun.tools.output.fitting import fitted
from steadrun.tools.results import ToolError, ToolOutput
from steadrun.wording import counted

RECENT = 5
FOOTER_CHARACTERS = 110


@tool(effect="read")
def meta_tools(context: ToolContext, name: str | None = None) -> ToolOutput:
    """List your tools, or describe one in full."""
    specs = {spec.name: spec for spec in context._profile.tools} if context._profile else {}
    if not name:
        lines = (f"{s.name}: {s.description.partition(chr(10))[0]}" for s in specs.values())
        return fitted("\n".join(lines), context)
    if name not in specs:
        raise ToolError(f"there is no tool {name!r}. Tools: {', '.join(specs)}.", "not-found")
    described = specs[name].model_dump(exclude={"screened"}, exclude_none=True)
    return fitted(json.dumps(described, ensure_ascii=False), context)


@tool(effect="idempotent")
def meta_plan(
    steps: Annotated[list[str], Field(min_length=1, max_length=50)], strategy: str = ""
) -> ToolOutput:
    """Record your plan, replacing any earlier one."""
    plan = WorkPlan(steps=tuple(steps), strategy=strategy)
    facts: dict[str, JsonValue] = {"plan": plan.model_dump(mode="json")}
    return ToolOutput(f"Recorded a plan of {counted(len(steps), 'step')}.", facts=facts)


@tool(effect="read")
def meta_review(context: ToolContext) -> ToolOutput:
    """Show your plan, the files you changed, and your latest commands and failures."""
    plan, work = current_plan(context._past), work_done(context._past)
    lines = [f"Plan: {plan.strategy}".rstrip() if plan else "No plan yet."]
    lines += (f"{number}. {step}" for number, step in enumerate(plan.steps if plan else (), 1))
    lines.append(f"Files changed: {', '.join(work.changed) or 'none'}")
    for call in work.commands[:RECENT]:
        command = str(call.arguments.get("command"))[:100]
        lines.append(f"{call.id} ran `{command}`: {call.facts['outcome']}")
    lines += (f"{c.id} {c.tool} failed: {c.output[:120]}" for c in work.failures[:RECENT])
    counts = ", ".join(f"{name} {times}" for name, times in work.calls.most_common())
    return fitted("\n".join([*lines, f"Calls: {counts or 'none'}"]), context)


@tool(effect="read")
def meta_output(call: str, context: ToolContext, offset: NonNegativeInt = 0) -> str:
    """Page through the full output of an earlier call.

    Args:
        call: Its id, such as "c3".
        offset: In characters.
    """
    wanted = "c" + call.strip().lower().removeprefix("c")
    found = next((earlier for earlier in context._past if earlier.id == wanted), None)
    if found is None:
        known = f"c1 to {context._past.latest.id}" if context._past.latest else "none yet"
        raise ToolError(f"there is no finished call {call!r}. Calls: {known}.", "not-found")
    text = found.full or found.output
    if offset and offset >= len(text):
        raise ToolError(f"the output of {wanted} has only {len(text)} characters.")
    end = offset + max(context._quota.characters - FOOTER_CHARACTERS, 1)
    if end >= len(text):
        return text[offset:]
    more = f'meta_output(call="{wanted}", offset={end})'
    return f"{text[offset:end]}\n[{len(text) - end} more characters: {more}]"
