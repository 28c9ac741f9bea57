"""Working memory: a pure fold of one run's own calls."""

import json
from itertools import islice

from steadrun.events.memory import FACTS_KEY, MemoryFacts, NotedFinding
from steadrun.projections.memory.words import one_line
from steadrun.projections.past import Past, PastCall
from steadrun.projections.plan import current_plan

RAW_OBSERVATIONS, DIGESTS = 3, 20
RAW_CHARACTERS, DIGEST_CHARACTERS, FINDING_CHARACTERS = 1200, 100, 500


def working_lines(past: Past, only_unseen: bool = False) -> list[str]:
    """Return the plan, the findings by importance, and the observations from the newest back.

    `only_unseen` leaves out the observations that the model's context still holds.
    """
    plan = current_plan(past)
    lines = [f"[plan] {one_line('; '.join(plan.steps), RAW_CHARACTERS)}"] if plan else []
    for found in sorted(_findings(past), key=lambda found: -found.importance):
        text = one_line(found.text, FINDING_CHARACTERS)
        lines.append(f"[finding, importance {found.importance}] {text}")
    observed = (call for call in past if not call.tool.startswith(("memory_", "meta_")))
    for age, call in enumerate(islice(observed, RAW_OBSERVATIONS + DIGESTS)):
        if not (only_unseen and past.still_sees(call)):
            room = RAW_CHARACTERS if age < RAW_OBSERVATIONS else DIGEST_CHARACTERS
            lines.append(_observation(call, room))
    return lines


def _findings(past: Past) -> list[NotedFinding]:
    facts = (MemoryFacts.model_validate(c.facts[FACTS_KEY]) for c in past if FACTS_KEY in c.facts)
    return [fact.noted for fact in facts if fact.noted]


def _observation(call: PastCall, room: int) -> str:
    arguments = one_line(json.dumps(call.arguments, ensure_ascii=False), DIGEST_CHARACTERS)
    outcome = "failed" if call.failed else "gave"
    return f"[observation] {call.tool} {arguments} {outcome}: {one_line(call.output, room)}"
