"""Running each of a tool's examples twice, and recording what came of it."""

import json

from steadrun.authored import registry
from steadrun.authored.changes import change
from steadrun.authored.steps import Steps, subtask
from steadrun.errors import Refused
from steadrun.events.authored import MODEL_ASK, RevisionVerified
from steadrun.projections.calls import Call
from steadrun.projections.outcomes import failure_of, value_of
from steadrun.tools.results import ToolError, ToolOutput

SHOWN_CHARACTERS = 300


def verify(reference: str, steps: Steps) -> ToolOutput:
    if steps.recorded:  # It stays with the revision that it began with.
        reference = f"{steps.recorded[0].tool}@{steps.recorded[0].revision}"
    try:
        revision = registry.find(steps.store, reference)
    except Refused as error:
        raise ToolError(str(error), "not-found") from None
    definition, problems, agree = revision.definition, [], True
    if not definition.examples:
        raise ToolError(f"{definition.name} has no examples to run.")
    for number, example in enumerate(definition.examples, 1):
        task = subtask(definition.spec, example.arguments)
        first, second = steps.attempt(task), steps.attempt(task)
        if failure := failure_of(first) or failure_of(second):
            agree = False
            problems.append(f"example {number} failed: {failure.message[:SHOWN_CHARACTERS]}")
        elif value_of(first) != value_of(second):
            agree = False
            problems.append(f"example {number} gave {_shown(first)}, and then {_shown(second)}")
        elif example.expected is not None and value_of(first) != example.expected:
            problems.append(f"example {number} gave {_shown(first)}, which is not as expected")
    below = (call for call in steps.run.calls if call.id.startswith(f"{steps.call.id}-"))
    verified = RevisionVerified(
        revision=revision.id,
        examples=len(definition.examples),
        agree=agree,
        model_free=not any(map(_needs_a_model, below)),
        problems=tuple(problems),
        run_id=steps.run.run_id,
        key=steps.context.idempotency_key,
    )
    change(steps.store, definition.name, lambda now: [] if verified.key in now.keys else [verified])
    return ToolOutput(json.dumps(verified.report, ensure_ascii=False))


def _needs_a_model(call: Call) -> bool:
    task = call.task
    return bool(task and (task.spec.part or (task.provided and call.tool == MODEL_ASK)))


def _shown(call: Call) -> str:
    return json.dumps(value_of(call), ensure_ascii=False)[:SHOWN_CHARACTERS]
