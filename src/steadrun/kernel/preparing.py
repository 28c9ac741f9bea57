"""What joins the instructions before the first round: a skill, memory and AGENTS.md."""

import re

from steadrun.events.profile import SkillSpec
from steadrun.events.run import ModelReplied
from steadrun.kernel import endings
from steadrun.kernel.asking import ask_aside
from steadrun.kernel.checks import consult
from steadrun.kernel.commands import Check, Command, Note
from steadrun.projections.context import head_and_tail
from steadrun.projections.files import follows_guidance
from steadrun.projections.state import RunState

NO_SKILL = "none"
PROMPT_CHARACTERS = 4000
CHOICE_INSTRUCTIONS = (
    "Choose the skill that suits the request. Reply with its name alone, or: none."
)


def prepare(state: RunState) -> Command | None:
    if (state.spend.rounds and not state.progress.is_new_speaker) or state.progress.closing:
        return None
    if command := choose_skill(state):
        return command
    # A run can do without its memory, so a recall that fails only shows in the diagnostics.
    is_guided = state.kernel >= 2 and follows_guidance(state.profile)
    recall = consult(state, "recall") if state.profile.memory or is_guided else None
    return recall if isinstance(recall, Check) else None


def choose_skill(state: RunState) -> Command | None:
    profile, progress = state.profile, state.progress
    name = None if state.setup.speaker else state.setup.started.skill
    if "skill" in progress.findings:
        name = progress.findings["skill"][0]
    elif name is None and profile.skills and progress.purpose != "compression":
        prompt = head_and_tail(state.setup.started.prompt, PROMPT_CHARACTERS)
        aside = None if progress.purpose == "strategy" else progress.aside
        if profile.lite_model and aside is None:
            catalog = "\n".join(f"{skill.name}: {skill.description}" for skill in profile.skills)
            text = f"Skills:\n{catalog}\n\nRequest:\n{prompt}"
            if asking := ask_aside(state, "choice", CHOICE_INSTRUCTIONS, text):
                return asking
        said = aside.message.text if isinstance(aside, ModelReplied) else ""
        name = _named(said, profile.skills) or _by_keyword(prompt, profile.skills)
    if name is None or name == NO_SKILL:
        return None
    loading = consult(state, "skill", name, name=name)
    if isinstance(loading, Check):
        return loading
    return (
        Note(endings.check_failed("skill", loading.problem).ending()) if loading.problem else None
    )


def _named(said: str, skills: tuple[SkillSpec, ...]) -> str | None:
    names = {NO_SKILL: NO_SKILL} | {skill.name.lower(): skill.name for skill in skills}
    return names.get(said.strip().strip("`'\"*.").lower())


def _by_keyword(prompt: str, skills: tuple[SkillSpec, ...]) -> str | None:
    def hits(skill: SkillSpec) -> int:
        words = skill.keywords or (skill.name,)
        return sum(bool(re.search(rf"(?<!\w){re.escape(word)}", prompt, re.I)) for word in words)

    best = max(skills, key=hits)
    return best.name if hits(best) else None
