"""Phases: a system run is steered from exploring to recording, and only then may it answer.

This module is the kernel's `Steering` for such runs.
"""

import math
from dataclasses import replace

from steadrun.events.knowledge import Phase, PhaseEntered
from steadrun.events.run import Nudged
from steadrun.events.strategies import SingleSpec
from steadrun.knowledge.guidance import guidance
from steadrun.knowledge.guidance import hold_back as hold_back
from steadrun.knowledge.pace import Pace
from steadrun.projections.state import RunState

USUAL_ROUNDS = 24
GENERATOR_SEARCH_ROUNDS, MOST_SUBMISSIONS, FRUITLESS_ROUNDS = 18, 10, 3
FINISHED = "phases"
"""The reason for closing, when a run has been through all its phases."""

INSTRUCTIONS: dict[Phase, str] = {
    "SCAN": "Call no tool yet. Reply with a numbered plan of what to look at, and why.",
    "EXPLORE": "Explore with your tools. Keep your plan in meta_plan, and mark finished steps [x].",
    "VERIFY": "Verify what you believe: read the exact lines, and look for what would disprove it.",
    "RECORD": "Read no more. Record each finding with memory_note_finding, citing its evidence.",
    "PRODUCE": "Submit a recipe for each finding that has none yet, with knowledge_submit.",
    "SUMMARIZE": "Call no more tools. In Markdown, sum up what you found and what is left open.",
}
GENERATOR_OPENING = "Check the evidence that you need, then submit a recipe for each finding."
GENERATOR_SUMMARY = (
    "Call no more tools. Reply with JSON: summary, candidate_count, key_findings, cross_refs, gaps "
    "and remaining_tasks."
)
TOOLS_ALLOWED: dict[Phase, tuple[str, ...]] = {"SCAN": (), "RECORD": ("memory_note_finding",)}


def mode_of(state: RunState) -> str | None:
    strategy = state.profile.strategy
    return strategy.phases if isinstance(strategy, SingleSpec) else None


def may_answer(state: RunState) -> bool:
    """Only its last phase gives the answer."""
    return state.progress.pace is None


def tools_allowed(state: RunState) -> tuple[str, ...] | None:
    """None allows them all."""
    return TOOLS_ALLOWED.get(state.progress.pace.phase) if state.progress.pace else None


def steer(state: RunState) -> Nudged | None:
    """Return the next phase, or a nudge within this one. There is at most one for each round."""
    mode, pace = mode_of(state), state.progress.pace
    if mode is None or (pace and pace.nudged_at == pace.rounds):
        return None
    if pace is None:
        return _enter("SCAN" if mode == "analyst" else "EXPLORE", mode)
    pace = replace(pace, stale=pace.stale_by_lines) if state.kernel >= 2 else pace
    cap, reply = state.profile.budget.rounds or USUAL_ROUNDS, state.progress.reply
    spoke = reply is not None and not reply.message.tool_calls and not reply.message.is_empty
    following = analyst_next(pace, cap, spoke) if mode == "analyst" else generator_next(pace, spoke)
    if following:
        return _enter(following, mode)
    if nudge := guidance(pace, cap, state.progress.nudges):
        return nudge
    return (
        Nudged(reason="go_on", text=f"You are not done. {INSTRUCTIONS[pace.phase]}")
        if spoke
        else None
    )


def analyst_next(pace: Pace, cap: int, spoke: bool) -> Phase | None:
    match pace.phase:
        case "SCAN":
            return "EXPLORE"
        case "EXPLORE":
            stuck = pace.stale >= (2 if pace.rounds >= 0.4 * cap else 3) or pace.idle >= 2
            enough = pace.search_rounds >= 0.6 * cap or pace.findings >= 3 or stuck
            return "VERIFY" if pace.evidence_calls and enough else None
        case "VERIFY":
            grounded = pace.evidence_calls >= 2 or pace.findings
            done = pace.findings >= 3 or pace.rounds >= 0.75 * cap or pace.stale >= 2 or spoke
            if not (grounded and done):
                return None
            return "SUMMARIZE" if pace.weighted_findings >= findings_wanted(pace) else "RECORD"
    recorded = pace.weighted_findings >= findings_wanted(pace)
    return "SUMMARIZE" if recorded or pace.fruitless >= FRUITLESS_ROUNDS else None


def findings_wanted(pace: Pace) -> int:
    return max(3, min(math.ceil(pace.evidence_calls / 2), 2 * len(pace.files)))


def generator_next(pace: Pace, spoke: bool) -> Phase | None:
    if pace.submissions >= MOST_SUBMISSIONS or pace.uncovered == frozenset():
        return "SUMMARIZE"
    if pace.phase == "EXPLORE":
        ready = pace.submissions or spoke or pace.search_rounds >= GENERATOR_SEARCH_ROUNDS
        return "PRODUCE" if ready else None
    return "SUMMARIZE" if pace.fruitless >= FRUITLESS_ROUNDS else None


def _enter(phase: Phase, mode: str) -> PhaseEntered:
    own = (
        {"EXPLORE": GENERATOR_OPENING, "SUMMARIZE": GENERATOR_SUMMARY}
        if mode == "generator"
        else {}
    )
    text, last = f"Phase {phase}. {own.get(phase, INSTRUCTIONS[phase])}", phase == "SUMMARIZE"
    return PhaseEntered(
        phase=phase, reason=FINISHED if last else phase.lower(), text=text, stop=last
    )
