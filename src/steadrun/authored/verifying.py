"""Running each of a tool's examples twice, and recording what came of it."""

import json
from collections.abc import Iterator
from operator import eq

from steadrun.authored import registry
from steadrun.authored.changes import change
from steadrun.authored.steps import Steps, subtask
from steadrun.errors import Refused
from steadrun.events.authored import MODEL_ASK, RevisionVerified
from steadrun.projections.calls import Call
from steadrun.projections.outcomes import failure_of, value_of
from steadrun.tools.results import ToolError, ToolOutput

SHOWN_CHARACTERS = 300
MAX_PLACES = 20


def verify(reference: str, steps: Steps) -> ToolOutput:
    if steps.recorded:  # It stays with the revision that it began with.
        reference = f"{steps.recorded[0].tool}@{steps.recorded[0].revision}"
    try:
        revision = registry.find(steps.store, reference)
    except Refused as error:
        raise ToolError(str(error), "not-found") from None
    definition, problems, agree = revision.definition, [], True
    varies: dict[str, None] = {}
    if not definition.examples:
        raise ToolError(f"{definition.name} has no examples to run.")
    for number, example in enumerate(definition.examples, 1):
        task = subtask(definition.spec, example.arguments)
        first, second = steps.attempt(task), steps.attempt(task)
        if failure := failure_of(first) or failure_of(second):
            agree = False
            problems.append(f"example {number} failed: {failure.message[:SHOWN_CHARACTERS]}")
            continue
        is_live = _has_fetched(first, steps)
        differences = dict(_differences(value_of(first), value_of(second), "$"))
        if differences and not (is_live and all(differences.values())):
            agree = False
            problems.append(f"example {number} gave {_shown(first)}, and then {_shown(second)}")
            continue
        varies |= dict.fromkeys(differences)
        fits = _holds if is_live else eq
        if example.expected is not None and not fits(value_of(first), example.expected):
            advice = ". Of a live service, expect only the keys that stay the same" * is_live
            problems.append(
                f"example {number} gave {_shown(first)}, which is not as expected{advice}"
            )
    below = (call for call in steps.run.calls if call.id.startswith(f"{steps.call.id}-"))
    verified = RevisionVerified(
        revision=revision.id,
        examples=len(definition.examples),
        agree=agree,
        model_free=not any(map(_needs_a_model, below)),
        problems=tuple(problems),
        varies=tuple(varies)[:MAX_PLACES],
        run_id=steps.run.run_id,
        key=steps.context.idempotency_key,
    )
    change(steps.store, definition.name, lambda now: [] if verified.key in now.keys else [verified])
    return ToolOutput(json.dumps(verified.report, ensure_ascii=False))


def _has_fetched(call: Call, steps: Steps) -> bool:
    below = (other for other in steps.run.calls if other.id.startswith(f"{call.id}-"))
    return any(other.tool == "http_request" for other in below)


def _differences(one: object, other: object, place: str) -> Iterator[tuple[str, bool]]:
    """Yield each place at which two results differ, and whether their form there is the same."""
    if isinstance(one, dict) and isinstance(other, dict) and one.keys() == other.keys():
        for key in one:
            yield from _differences(one[key], other[key], f"{place}.{key}")
    elif isinstance(one, list) and isinstance(other, list):
        if len(one) != len(other):
            yield place, bool(one and other)
        for index, pair in enumerate(zip(one, other, strict=False)):
            yield from _differences(*pair, f"{place}[{index}]")
    elif one != other:
        yield place, {type(one), type(other)} in ({str}, {bool}, {int}, {float}, {int, float})


def _holds(value: object, expected: object) -> bool:
    """Whether it is as expected, in the keys that are."""
    if isinstance(value, dict) and isinstance(expected, dict):
        return all(key in value and _holds(value[key], expected[key]) for key in expected)
    if isinstance(value, list) and isinstance(expected, list):
        return len(value) == len(expected) and all(map(_holds, value, expected))
    return value == expected


def _needs_a_model(call: Call) -> bool:
    task = call.task
    return bool(task and (task.spec.part or (task.provided and call.tool == MODEL_ASK)))


def _shown(call: Call) -> str:
    return json.dumps(value_of(call), ensure_ascii=False)[:SHOWN_CHARACTERS]
