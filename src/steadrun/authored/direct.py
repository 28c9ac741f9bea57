"""Setting up a run that is one call of a tool."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from steadrun.authored import registry
from steadrun.authored.nesting import require_shallow
from steadrun.errors import Refused, SetupError
from steadrun.events.authored import DirectCall
from steadrun.events.profile import ToolSpec
from steadrun.events.store import Store
from steadrun.projections.calls import MAX_ARGUMENT_BYTES
from steadrun.providers.endpoints import FAKE
from steadrun.settings import Settings
from steadrun.tools.capabilities import actions_of, built_in
from steadrun.tools.execution import refusal_of

PRESET = "toolsmith"
AGENT_NAME = "tools-call"
"""Not the preset's, whose runs a server that serves it would take for its own."""
WIZARD = "tool_wizard"


@dataclass(frozen=True)
class PlannedCall:
    call: DirectCall
    tools: tuple[ToolSpec, ...]
    model: str
    """A profile must name one. Unless `call.has_model`, nothing can ask it."""

    @property
    def prompt(self) -> str:
        arguments = json.dumps(self.call.arguments, ensure_ascii=False, sort_keys=True)
        return f"{self.call.tool} {arguments}"


def plan(
    store: Store, settings: Settings, name: str, given: object, model: str | None, unattended: bool
) -> PlannedCall:
    from steadrun.authored.schemas import misfit

    arguments, tools = _as_arguments(given), tuple[ToolSpec, ...]()
    if name in (*actions_of("tool"), *actions_of("http")):
        refusal = refusal_of(built_in(name), arguments)
        wants_model = name == WIZARD or _uses_model(store, name, arguments)
    else:
        definition = registry.find(store, name).definition
        problem = misfit(definition.parameters, arguments)
        refusal = problem and f"invalid arguments: {problem}"
        name, tools, wants_model = definition.name, (definition.spec,), bool(definition.uses_model)
    if refusal:
        raise SetupError(f"{name}: {refusal}")
    # A tool that needs no model runs without the key of the default one.
    model = model or (settings.model if wants_model else None)
    call = DirectCall(tool=name, arguments=arguments, has_model=bool(model), unattended=unattended)
    return PlannedCall(call, tools, model or FAKE)


def _uses_model(store: Store, tool: str, arguments: Mapping[str, Any]) -> bool:
    """Whether the examples that a built-in tool runs may ask one."""
    if tool == "tool_verify" and isinstance(arguments.get("name"), str):
        return bool(registry.find(store, arguments["name"]).definition.uses_model)
    return bool(arguments.get("uses_model"))


def _as_arguments(given: object) -> dict[str, Any]:
    if not isinstance(given, Mapping):
        raise Refused("the arguments must be a JSON object")
    try:
        text = json.dumps(dict(given), allow_nan=False)
    except (TypeError, ValueError, RecursionError) as error:
        raise Refused(f"the arguments are not JSON: {error}") from None
    if len(text) > MAX_ARGUMENT_BYTES:
        raise Refused(f"the arguments are over the limit of {MAX_ARGUMENT_BYTES:,} bytes")
    arguments = dict(json.loads(text))
    require_shallow(arguments, "an argument")
    return arguments
