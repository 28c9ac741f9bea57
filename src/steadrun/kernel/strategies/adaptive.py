"""Adaptive: the prompt's wording picks among the strategies that are configured."""

import re

from steadrun.events.strategies import AdaptiveSpec, FanOutSpec, PipelineSpec, SingleSpec

_BROAD = re.compile(r"\b(bootstrap|(whole|entire)[ -](project|repo|repository|codebase))\b", re.I)
_DEEP = re.compile(r"\b(scan|audit|extract|(deep|in-depth)[ -]analy[sz])", re.I)
_LISTED = re.compile(r"^[ \t]*([-*•]|\d+[.)])[ \t]+\S", re.MULTILINE)


def choose(spec: AdaptiveSpec, prompt: str) -> FanOutSpec | PipelineSpec | SingleSpec:
    broad = _BROAD.search(prompt) or len(_LISTED.findall(prompt)) > 1
    if broad and spec.fan_out:
        return spec.fan_out
    if (broad or _DEEP.search(prompt)) and spec.pipeline:
        return spec.pipeline
    return SingleSpec()
