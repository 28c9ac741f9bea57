"""The tool behind a call that is none of the agent's own."""

import ast
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from steadrun.authored.effects import EFFECTS
from steadrun.authored.registry import entry_of
from steadrun.authored.running import run_authored
from steadrun.authored.schemas import misfit
from steadrun.events.profile import ToolSpec
from steadrun.events.store import Store
from steadrun.projections.calls import Call
from steadrun.tools.arguments import as_json
from steadrun.tools.capabilities import built_in
from steadrun.tools.function import Tool
from steadrun.tools.results import ToolError
from steadrun.tools.schema_parameters import SchemaParameters


class _Installed(SchemaParameters):
    """The schema and the code are in the registry, which is read off the actor's loop."""

    def __init__(self, store: Store, call: Call) -> None:
        self._store, self._call = store, call

    def exact(self, arguments: Mapping[str, Any]) -> dict[str, Any]:
        if not (entry := entry_of(self._store, self._call.tool)).revisions:
            return dict(arguments)  # The call will say that it is not installed.
        definition = entry.revision(self._call.revision).definition
        if problem := misfit(definition.parameters, arguments):
            raise ToolError(problem)
        return _defaults_of(definition.code) | dict(arguments)


def _defaults_of(code: str) -> dict[str, Any]:
    """Those of `run`, where they are written out."""
    found = {}
    for node in ast.parse(code).body:
        if isinstance(node, ast.FunctionDef) and node.name == "run":
            given = node.args
            pairs = [
                *zip(given.args[::-1], given.defaults[::-1], strict=False),
                *zip(given.kwonlyargs, given.kw_defaults, strict=True),
            ]
            for parameter, default in pairs:
                with suppress(ValueError, TypeError):
                    found[parameter.arg] = as_json(ast.literal_eval(default or ast.Name("")))
    return found


def tool_for(call: Call, store: Store) -> Tool[..., Any]:
    if call.revision is None:
        return EFFECTS.get(call.tool) or built_in(call.tool)
    spec = ToolSpec(name=call.tool, description="", parameters={})
    return Tool(run_authored, spec, _Installed(store, call))
