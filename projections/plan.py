"""A run's plan, and what it has done, folded from its past calls."""

from collections import Counter
from dataclasses import dataclass, field

from steadrun.events.base import Value
from steadrun.projections.past import Past, PastCall


class WorkPlan(Value):
    steps: tuple[str, ...]
    strategy: str = ""


def current_plan(past: Past) -> WorkPlan | None:
    return next((WorkPlan.model_validate(c.facts["plan"]) for c in past if "plan" in c.facts), None)


@dataclass
class Work:
    """Each list is newest first."""

    calls: Counter[str] = field(default_factory=Counter)
    changed: list[str] = field(default_factory=list)
    commands: list[PastCall] = field(default_factory=list)
    failures: list[PastCall] = field(default_factory=list)


def work_done(past: Past) -> Work:
    work = Work()
    for call in past:
        work.calls[call.tool] += 1
        if isinstance(path := call.facts.get("changed"), str):
            work.changed.append(path)
        if "command_sha256" in call.facts:
            work.commands.append(call)
        elif call.failed:
            work.failures.append(call)
    work.changed = list(dict.fromkeys(work.changed))
    return work
