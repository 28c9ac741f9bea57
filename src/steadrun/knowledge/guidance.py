"""Nudges for system runs, in their order of priority, and what may hold an answer back."""

from collections.abc import Set

from steadrun.events.run import Nudged
from steadrun.events.strategies import SingleSpec
from steadrun.kernel import endings
from steadrun.kernel.commands import Note
from steadrun.knowledge.grounding import CITED
from steadrun.knowledge.ledger import entries_of
from steadrun.knowledge.pace import REPLAN, Pace
from steadrun.projections.state import RunState

REPLAN_EVERY, MOST_REPLANS, REPLAN_GAP = 8, 2, 3
DECISION_RETRIES = 8
DECISIONS = ("evolve", "deprecate", "skip_evolution")
UNGROUNDED, UNDECIDED = "ungrounded", "undecided"


def guidance(pace: Pace, cap: int, given: Set[str]) -> Nudged | None:
    rounds, exploring = pace.rounds, pace.phase in ("EXPLORE", "VERIFY")
    if exploring and pace.stale >= 3 and rounds >= 10 and "convergence" not in given:
        return _nudge(
            "convergence", "You are finding nothing new. Record what you have, and finish."
        )
    if rounds >= 0.75 * cap and "budget_warning" not in given:
        return _nudge(
            "budget_warning", f"Only {cap - rounds} rounds are left. Record your findings."
        )
    if exploring and (rounds % 5 == 0 or (pace.stale == 2 and rounds >= 4)):
        return _nudge("reflection", "Take stock: what is established, and what is the largest gap?")
    if exploring and _needs_a_new_plan(pace, cap):
        return _nudge(
            REPLAN, "Revise your plan with meta_plan: tick what is done, drop what is not needed."
        )
    return None


def _needs_a_new_plan(pace: Pace, cap: int) -> bool:
    since = pace.rounds - (pace.replans[-1] if pace.replans else 0)
    if len(pace.replans) >= MOST_REPLANS or since < REPLAN_GAP:
        return False
    behind = pace.rounds >= cap / 2 and len(pace.outstanding) > 0.6 * pace.steps
    return since >= REPLAN_EVERY or pace.off_plan >= 3 or behind


def _nudge(reason: str, text: str) -> Nudged:
    return Nudged(reason=reason, text=f"{text} This replaces any earlier nudge.")


def hold_back(state: RunState, answer: str) -> Note | None:
    """Send back an answer that rests on nothing, or that leaves recipes undecided."""
    spec, progress = state.profile.strategy, state.progress
    if not isinstance(spec, SingleSpec):
        return None
    if (
        spec.grounding == "guard"
        and UNGROUNDED not in progress.nudges
        and _is_ungrounded(state, answer)
    ):
        text = "That rests on no evidence. Look at the code with your tools, then answer again."
        return Note(Nudged(reason=UNGROUNDED, text=text))
    if not (left := undecided(state, spec)):
        return None
    retries = sum(reason.startswith(UNDECIDED) for reason in progress.nudges)
    if retries >= DECISION_RETRIES:
        stop = endings.Stop(
            "blocked", UNDECIDED, "partial", f"it left undecided: {', '.join(left)}."
        )
        return Note(stop.ending(answer))
    text = (
        f"Only decide now, with knowledge_manage ({'/'.join(DECISIONS)}), for: {', '.join(left)}."
    )
    return Note(Nudged(reason=f"{UNDECIDED}_{retries + 1}", text=text))


def _is_ungrounded(state: RunState, answer: str) -> bool:
    pace, supplied = state.progress.pace, set(CITED.findall(state.setup.started.prompt))
    planning = pace is not None and pace.phase == "SCAN"
    return not (planning or entries_of(state.past) or supplied.intersection(CITED.findall(answer)))


def undecided(state: RunState, spec: SingleSpec) -> list[str]:
    if not spec.undecided:
        return []
    calls = (call for call in state.past if call.tool == "knowledge_manage" and not call.failed)
    decided = {
        str(call.facts.get("recipe")) for call in calls if call.facts.get("operation") in DECISIONS
    }
    return [recipe for recipe in spec.undecided if recipe not in decided]
