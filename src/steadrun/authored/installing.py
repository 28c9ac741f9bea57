"""`tool_install`: a replacement waits for a person, and a new revision is verified."""

import json
from collections.abc import Mapping
from typing import Any

from steadrun.authored import changes, registry
from steadrun.authored.definitions import checked
from steadrun.authored.registry import SHORT, InstalledTool
from steadrun.authored.steps import Steps, place_of, subtask
from steadrun.events.authored import Definition, RevisionInstalled
from steadrun.projections.result import result_of
from steadrun.tools.capabilities import built_in
from steadrun.tools.context import ToolContext
from steadrun.tools.results import ToolOutput
from steadrun.tools.screening import Screening

INSTALL, VERIFY = "tool_install", "tool_verify"


def judge(context: ToolContext, **fields: Any) -> Screening:
    definition = _definition(fields, context)
    entry = registry.entry_of(place_of(context)[0], definition.name)
    if not entry.revisions or entry.current.id == definition.revision:
        return Screening()
    return Screening(approval=True, reason=_replacement(entry, definition))


def install(steps: Steps) -> ToolOutput:
    call, store, context = steps.call, steps.store, steps.context
    definition = _definition(call.arguments, context)
    outcome = call.carried.get("outcome") or _append(definition, steps)
    if outcome == "taken":
        # Another got there since this call was screened. Screened anew, it asks a person.
        again = subtask(built_in(INSTALL).spec, call.arguments, provided=True)
        if not steps.recorded:
            return ToolOutput("", facts={"outcome": outcome}, subtasks=((again,),))
        return ToolOutput(json.dumps(steps.require(again), ensure_ascii=False))
    verified = registry.entry_of(store, definition.name).revision(definition.revision).verified
    if definition.examples and verified is None and not steps.recorded:
        reference = {"name": f"{definition.name}@{definition.revision}"}
        check = subtask(built_in(VERIFY).spec, reference, provided=True)
        return ToolOutput("", facts={"outcome": outcome}, subtasks=((check,),))
    report = {
        "name": definition.name,
        "revision": definition.revision,
        "outcome": outcome,
        "verification": verified.report if verified else None,
    }
    return ToolOutput(json.dumps(report, ensure_ascii=False), tools=(definition.spec,))


def _append(definition: Definition, steps: Steps) -> changes.Installation:
    call, run = steps.call, steps.run
    offer = RevisionInstalled(
        revision=definition.revision,
        definition=definition,
        run_id=run.run_id,
        model_calls=_unclaimed_model_calls(steps),
        key=steps.context.idempotency_key,
    )
    # A person agreed to replace one revision, and not whichever is there by now.
    agreed = call.screening.reason if call.approved and call.screening else ""
    return changes.install(steps.store, offer, lambda now: _replacement(now, definition) in agreed)


def _unclaimed_model_calls(steps: Steps) -> int:
    """Return the run's model calls so far, less those that its earlier installs account for."""
    revisions = (one for entry in registry.entries(steps.store) for one in entry.revisions.values())
    ours = (one.installed for one in revisions if one.installed.run_id == steps.run.run_id)
    spent = result_of(steps.store, steps.run).usage.model_calls
    return max(0, spent - sum(installed.model_calls for installed in ours))


def _replacement(entry: InstalledTool, definition: Definition) -> str:
    old, new = entry.current.id[:SHORT], definition.revision[:SHORT]
    return f"This replaces revision {old} of {definition.name} with {new}."


def _definition(fields: Mapping[str, Any], context: ToolContext) -> Definition:
    store, run = place_of(context)
    return checked(dict(fields), store.scrub, [spec.name for spec in run.setup.given.tools])
