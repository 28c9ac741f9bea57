"""Judging what a model node gave on the sample."""

import re

from pydantic import JsonValue

from steadrun.flows.manifests import Rules, matches
from steadrun.flows.wording import Traits
from steadrun.kernel.strategies.flow_values import as_text
from steadrun.wording import counted

_MARKED = re.compile(r"^(?:[-*•]|\d+[.)])\s+\S", re.M)


def notes_on(output: JsonValue, traits: Traits, rules: Rules) -> list[str]:
    """Return what is wrong, as instructions for the next attempt."""
    notes = [check.note for check in rules.checks if matches(check.forbid, as_text(output).strip())]
    if traits.format == "json" and not (output and isinstance(output, dict | list)):
        notes.append("The result must be JSON that holds the data, and is not empty.")
    if traits.count > 1 and (found := items_in(output)) != traits.count:
        notes.append(f"An earlier attempt gave {counted(found, 'item')}, not {traits.count}.")
    return notes


def items_in(output: JsonValue) -> int:
    if isinstance(output, dict):
        return next((len(it) for it in output.values() if isinstance(it, list)), len(output))
    if isinstance(output, list):
        return len(output)
    text = as_text(output).strip()
    return len(_MARKED.findall(text)) or sum(bool(line.strip()) for line in text.splitlines())
