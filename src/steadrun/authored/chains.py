"""The chains of tasks that authored code hands over, and the results that it gets back."""

from dataclasses import dataclass
from itertools import islice
from typing import Any

from pydantic import JsonValue

from steadrun.authored.effects import EFFECTS
from steadrun.authored.registry import entry_of
from steadrun.authored.steps import Steps, subtask
from steadrun.events.authored import MODEL_ASK, Definition, Subtask
from steadrun.projections.calls import Call
from steadrun.projections.outcomes import failure_of, json_or, text_of, value_of
from steadrun.tools.results import ToolError

TASK_FORMS = (
    'a chain is a list of tasks, and a task is {"tool": NAME, "arguments": {...}}, '
    '{"message": TEXT}, {"data": VALUE}, {"error": TEXT} or {"return": VALUE}.'
)


@dataclass
class _Chain:
    calls: list[tuple[str, dict[str, JsonValue]]]
    ending: dict[str, JsonValue] | None = None
    """Its last task, if that is no call."""


def run_chains(written: object, steps: Steps, asker: Definition) -> list[JsonValue] | Exception:
    """Return each chain's last result, or the exception that the code is to see."""
    if not isinstance(written, list):
        raise ToolError(TASK_FORMS)
    chains = [_read(chain) for chain in written]
    wanted = [call for chain in chains for call in chain.calls]
    if (made := steps.take(len(wanted))) is None:
        tasks = (tuple(_task(*call, steps, asker) for call in chain.calls) for chain in chains)
        raise steps.suspension(tuple(filter(None, tasks)))
    for (tool, arguments), call in zip(wanted, made, strict=True):
        assert call.task is not None
        again = steps.store.scrub(call.task.model_copy(update={"arguments": arguments}))
        if tool.lower() != call.tool.lower() or again != call.task:
            message = f"its code took another path than before, at {call.id}."
            raise ToolError(message, "internal-error")
    remaining = iter(made)
    results = [_outcome(chain, [*islice(remaining, len(chain.calls))], steps) for chain in chains]
    values = [result for result in results if not isinstance(result, Exception)]
    return next((result for result in results if isinstance(result, Exception)), values)


def _read(written: object) -> _Chain:
    if not isinstance(written, list):
        raise ToolError(TASK_FORMS)
    chain = _Chain([])
    for task in written:
        chain.ending = None
        match task:
            case {"tool": str() as tool, **rest} if rest.keys() <= {"arguments"}:
                if not isinstance(arguments := rest.get("arguments", {}), dict):
                    raise ToolError(TASK_FORMS)
                chain.calls.append((tool, arguments))
            case {"message": str() as prompt}:
                chain.calls.append((MODEL_ASK, {"prompt": prompt}))
            case {"data": _}:
                chain.ending = task
            case {"error": _} | {"return": _}:
                return _Chain(chain.calls, task)
            case _:
                raise ToolError(TASK_FORMS)
    return chain


def _task(tool: str, arguments: dict[str, Any], steps: Steps, asker: Definition) -> Subtask:
    if tool == MODEL_ASK and not asker.uses_model:
        message = "it asks a model, but its definition states no condition under uses_model."
        raise ToolError(message, "permission-denied")
    if tool in EFFECTS:
        return subtask(EFFECTS[tool].spec, arguments, provided=True)
    if spec := steps.run.profile.tool(tool):
        return subtask(spec, arguments)
    if (entry := entry_of(steps.store, tool)).revisions:
        return subtask(entry.current.definition.spec, arguments)
    raise ToolError(f"it calls {tool[:100]!r}, and there is no such tool.", "not-found")


def _outcome(chain: _Chain, calls: list[Call], steps: Steps) -> JsonValue | Exception:
    for call in calls:
        if failure := failure_of(call):
            error = PermissionError if failure.kind == "permission-denied" else RuntimeError
            return error(f"{call.tool}: {failure.message}")
    match chain.ending:
        case {"error": message}:
            return RuntimeError(str(message))
        case {"data": value} | {"return": value}:
            return value
    return result_of(calls[-1], steps) if calls else None


def result_of(call: Call, steps: Steps) -> JsonValue:
    value, effect = value_of(call), call.task and call.task.provided and call.tool
    if effect == MODEL_ASK:
        is_shaped = steps.run.profile.output is not None
        return value.get("reply") if is_shaped and isinstance(value, dict) else text_of(call)
    if effect == "http_request":
        if not (isinstance(value, dict) and value.keys() == {"status", "headers", "text"}):
            # A person settled a doubt, and said that it took effect with this body.
            value = {"status": 200, "headers": {}, "text": text_of(call)}
        return {**value, "json": json_or(str(value["text"]), None)}
    return value
