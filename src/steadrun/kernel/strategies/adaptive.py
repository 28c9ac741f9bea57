"""Adaptive: the lite model picks among the configured strategies, or else the prompt's wording."""

import re

from steadrun.events.run import ModelReplied
from steadrun.events.strategies import AdaptiveSpec, FanOutSpec, PipelineSpec, SingleSpec
from steadrun.events.tree import StrategyChosen
from steadrun.kernel.asking import ask_aside
from steadrun.kernel.checks import police
from steadrun.kernel.commands import Command, Note
from steadrun.projections.context import head_and_tail
from steadrun.projections.state import RunState

Choice = FanOutSpec | PipelineSpec | SingleSpec

PROMPT_CHARACTERS, PART_CHARACTERS = 4000, 1500
INSTRUCTIONS = (
    "Choose the way of working that suits the request. Prefer single, unless the request needs the "
    "very parts that another has. Reply with its name alone."
)

_BROAD = re.compile(r"\b(bootstrap|(whole|entire)[ -](project|repo|repository|codebase))\b", re.I)
_DEEP = re.compile(r"\b(scan|audit|extract|(deep|in-depth)[ -]analy[sz])", re.I)
_LISTED = re.compile(r"^[ \t]*([-*•]|\d+[.)])[ \t]+\S", re.MULTILINE)


def choosing(state: RunState, spec: AdaptiveSpec) -> Command:
    prompt, aside, options = state.setup.started.prompt, state.progress.aside, _options(spec)
    if state.kernel >= 2 and state.profile.lite_model and aside is None and len(options) > 1:
        ways = (f"{name}: {_described(option)}" for name, option in options.items())
        text = "\n".join([*ways, "", "Request:", head_and_tail(prompt, PROMPT_CHARACTERS)])
        if asking := police(state) or ask_aside(state, "strategy", INSTRUCTIONS, text):
            return asking
    said = aside.message.text if isinstance(aside, ModelReplied) else ""
    name = re.sub(r"[- ]", "_", said.strip().strip("`'\"*.").lower())
    return Note(StrategyChosen(strategy=options.get(name, _by_wording(spec, prompt)).kind))


def chosen(state: RunState, spec: AdaptiveSpec) -> Choice:
    recorded = _options(spec).get(state.progress.strategy or "")
    return recorded or _by_wording(spec, state.setup.started.prompt)


def _options(spec: AdaptiveSpec) -> dict[str, Choice]:
    return {it.kind: it for it in (SingleSpec(), spec.fan_out, spec.pipeline) if it}


def _described(option: Choice) -> str:
    if isinstance(option, FanOutSpec):
        parts = "side by side: " + "; ".join(item.label for item in option.items)
    elif isinstance(option, PipelineSpec):
        parts = "in stages: " + "; ".join(f"{it.name} {it.prompt[:100]}" for it in option.stages)
    else:
        return "one agent does it all"
    return head_and_tail(" ".join(f"several agents work {parts}".split()), PART_CHARACTERS)


def _by_wording(spec: AdaptiveSpec, prompt: str) -> Choice:
    broad = _BROAD.search(prompt) or len(_LISTED.findall(prompt)) > 1
    if broad and spec.fan_out:
        return spec.fan_out
    if (broad or _DEEP.search(prompt)) and spec.pipeline:
        return spec.pipeline
    return SingleSpec()
