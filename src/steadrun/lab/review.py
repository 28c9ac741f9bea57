"""The lab's review of a run, and the prompt that it writes for the next. Each is a run too."""

import json
from typing import Any

from pydantic import BaseModel

from steadrun.events.base import Value
from steadrun.events.flows import Closing
from steadrun.events.strategies import DirectedSpec
from steadrun.flows.assessment import Assessment, assess
from steadrun.flows.directing import Director, next_move
from steadrun.flows.manifests import filled
from steadrun.lab.manifests import Words
from steadrun.profiles.strategies import Wired
from steadrun.projections.context import head_and_tail
from steadrun.projections.result import Result
from steadrun.runtime.agent import Agent
from steadrun.tools.context import ToolContext
from steadrun.tools.function import tool

REF = f"{__name__}:reviewer"
RECORD_CHARACTERS = 8000
TITLE_CHARACTERS = 80


class SelfReview(BaseModel):
    summary: str
    strengths: list[str]
    weaknesses: list[str]
    improvements: list[str]
    recommended_prompt_focus: str


class NextPrompt(BaseModel):
    title: str
    summary: str
    prompt: str
    usage_notes: list[str]


class Assignment(Value):
    """A reviewer's prompt. The fallback is what the rules say, should the model say nothing."""

    instructions: str
    record: str
    fallback: SelfReview | NextPrompt


@tool(effect="read")
def review_director(context: ToolContext) -> str:
    """Say what comes next in a review."""
    return next_move(context, _work)


async def _work(director: Director) -> Closing:
    given = Assignment.model_validate_json(director.state.setup.started.prompt)
    said: BaseModel | None = await director.ask(
        "review", given.instructions, given.record, type(given.fallback)
    )
    if isinstance(said, NextPrompt) and not said.prompt.strip():
        said = None
    value = (said or given.fallback).model_dump() | {"source": "model" if said else "rules"}
    return Closing(summary=value["summary"].strip() or given.fallback.summary, value=value)


reviewer = Agent(
    "lab-reviewer",
    tools=[review_director],
    strategy=Wired(DirectedSpec(director=review_director.spec.name), {}),
)


def outcome_of(result: Result) -> dict[str, Any]:
    return result.output if isinstance(result.output, dict) else {}


def assessment_of(result: Result) -> Assessment:
    """A run that was cut short made none of its own."""
    if made := outcome_of(result).get("assessment"):
        return Assessment.model_validate(made)
    return assess(no_success=result.status == "waiting", run_failed=result.status != "waiting")


def review_assignment(
    result: Result, skill: str, requirement: str, instructions: str, words: Words
) -> Assignment:
    outcome, assessment = outcome_of(result), assessment_of(result)
    codes = [reason.code for reason in assessment.reasons]
    attempts = outcome.get("attempts", [])
    notes = [note for it in attempts for said in it["notes"].values() for note in said]
    reviews = (it.get("review") or {} for it in attempts)
    notes += [it["restructure"] for it in reviews if it.get("restructure")]
    strengths = {
        "feasible": outcome.get("preflight", outcome).get("feasible"),
        "designed": outcome.get("status") == "designed",
        "configured": "suggestions" in outcome and result.status == "success",
    }
    improvements = list(dict.fromkeys([*notes, *(words(f"improvement.{code}") for code in codes)]))
    record = {
        "requirement": requirement,
        "status": result.status,
        "error": result.error and result.error.message,
        "assessment": assessment.model_dump(),
        "flow": outcome.get("flow"),
        "attempts": [
            {key: it.get(key) for key in ("outputs", "review", "notes", "error")} for it in attempts
        ],
    }
    return Assignment(
        instructions=filled(instructions, language=words("name")),
        record=head_and_tail(json.dumps(record, ensure_ascii=False), RECORD_CHARACTERS),
        fallback=SelfReview(
            summary=words(
                "review.summary", skill=skill, status=result.status, assessment=assessment.status
            ),
            strengths=[words(f"strength.{name}") for name, holds in strengths.items() if holds],
            weaknesses=[words(f"weakness.{code}") for code in codes],
            improvements=improvements,
            recommended_prompt_focus=next(iter(notes), words("focus")),
        ),
    )


def prompt_assignment(
    review: SelfReview,
    requirement: str,
    earlier: str,
    feedback: str,
    instructions: str,
    words: Words,
) -> Assignment:
    """`earlier` is the prompt that this run was given, whose lessons are kept."""
    lines = [
        words("prompt.requirement", requirement=requirement),
        *earlier.splitlines(),
        words("prompt.focus", focus=review.recommended_prompt_focus),
        feedback and words("prompt.feedback", feedback=feedback),
    ]
    record = {
        "requirement": requirement,
        "last_prompt": earlier,
        "review": review.model_dump(),
        "feedback": feedback,
    }
    return Assignment(
        instructions=filled(instructions, language=words("name")),
        record=json.dumps(record, ensure_ascii=False),
        fallback=NextPrompt(
            title=words("prompt.title", requirement=requirement[:TITLE_CHARACTERS]),
            summary=review.summary,
            prompt="\n".join(dict.fromkeys(filter(None, lines))),
            usage_notes=[words("prompt.usage"), *review.improvements],
        ),
    )
