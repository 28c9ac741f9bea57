"""Advisors: small choices made by the lite model, or by the rules when it is unsure or fails."""

from typing import Literal, get_args

from steadrun.events.base import Value
from steadrun.events.flows import ADVISOR, Question
from steadrun.events.profile import OutputSpec
from steadrun.events.run import RunEnded
from steadrun.events.tree import ChildEnded, Role
from steadrun.flows.brief import Knowledge
from steadrun.flows.directing import Director
from steadrun.flows.manifests import GENERIC, AdvisorName, Format, matches
from steadrun.flows.wording import reach_of, traits_of
from steadrun.providers.scripted import smallest_value

MODEL, BLOCK = "model", "block"


class Advice(Value):
    advisor: AdvisorName
    choice: str
    source: Literal["model", "rules"]
    confidence: float | None = None
    fallback: Literal["error", "no_advice", "low_confidence"] | None = None
    detail: str | None = None


async def advise(
    director: Director, known: Knowledge, advisor: AdvisorName, text: str, key: str = ""
) -> Advice:
    asked = question_for(known, advisor, text, f"{advisor} {key}".strip())
    return advice_in((await director.answers([asked]))[0], asked, known, advisor)


def question_for(known: Knowledge, advisor: AdvisorName, text: str, key: str) -> Question:
    choices = choices_of(known, advisor)
    properties = {
        "choice": {"type": "string", "enum": list(choices)},
        "confidence": {"type": "number", "minimum": 0, "maximum": 1},
    }
    schema = {"type": "object", "properties": properties, "required": list(properties)}
    listed = "\n".join(
        f"- {name}: {what}" if what else f"- {name}" for name, what in choices.items()
    )
    parts = known.advisors.advisors[advisor].instructions, listed, known.advisors.ending
    shape = OutputSpec(name="Advice", json_schema=schema | {"additionalProperties": False})
    role = Role(instructions="\n\n".join(parts), output=shape)
    return Question(key=key, prompt=text, role=role, part=ADVISOR)


def choices_of(known: Knowledge, advisor: AdvisorName) -> dict[str, str]:
    if advisor == "template":
        return {name: it.description for name, it in known.templates.templates.items()}
    names = {
        "output-contract": get_args(Format),
        "task-type": (*known.rules.task_types, GENERIC),
        "delegation": (MODEL, BLOCK),
    }
    return dict.fromkeys(names[advisor], "")


def advice_in(
    ended: ChildEnded | RunEnded, asked: Question, known: Knowledge, advisor: AdvisorName
) -> Advice:
    ruled = Advice(advisor=advisor, choice=by_rule(known, advisor, asked.prompt), source="rules")
    if ended.status != "success" or not isinstance(said := ended.value, dict):
        return ruled.model_copy(update={"fallback": "error", "detail": ended.output})
    assert asked.role.output is not None
    if said == smallest_value(asked.role.output.json_schema):
        return ruled.model_copy(update={"fallback": "no_advice"})
    advice = Advice.model_validate({**said, "advisor": advisor, "source": "model"})
    if (advice.confidence or 0) >= known.advisors.advisors[advisor].threshold:
        return advice
    return ruled.model_copy(update={"fallback": "low_confidence", "confidence": advice.confidence})


def by_rule(known: Knowledge, advisor: AdvisorName, text: str) -> str:
    rules = known.rules
    traits = traits_of(text, rules)
    match advisor:
        case "output-contract":
            return traits.format
        case "task-type":
            return traits.task_type
        case "template":
            return traits.task_type if traits.task_type in known.templates.templates else GENERIC
    is_text_work = traits.task_type != GENERIC or matches(rules.text_work, text)
    return MODEL if is_text_work and not reach_of(text, rules).capabilities else BLOCK
