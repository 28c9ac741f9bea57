"""One tool of an MCP server. It travels as configuration, and connects where it is called."""

import asyncio
import json
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from jsonschema import Draft202012Validator
from jsonschema.exceptions import best_match
from jsonschema.validators import validator_for
from mcp import MCPError, types
from referencing import Registry

from steadrun.tools.context import ToolContext
from steadrun.tools.mcp.connections import UNSENT, cause_of, connection_to, workers
from steadrun.tools.mcp.secrecy import label_of, scrubber_of
from steadrun.tools.mcp.server import MCPServer
from steadrun.tools.output.fitting import fitted
from steadrun.tools.results import ToolError, ToolOutput
from steadrun.tools.schema_parameters import SchemaParameters


class CheckedParameters(SchemaParameters):
    def bind(
        self, arguments: Mapping[str, Any], context: ToolContext | None
    ) -> tuple[list[Any], dict[str, Any]]:
        # An empty registry, or a `$ref` in a server's schema would be fetched from the network.
        dialect = validator_for(self._schema, Draft202012Validator)
        errors = dialect(self._schema, registry=Registry()).iter_errors(dict(arguments))
        if error := best_match(errors):
            place = ".".join(map(str, error.absolute_path))
            raise ToolError(f"{place}: {error.message}" if place else error.message)
        return super().bind(arguments, context)


@dataclass(frozen=True, eq=False)
class RemoteTool:
    server: MCPServer
    name: str

    async def call(self, arguments: dict[str, Any], context: ToolContext) -> ToolOutput:
        output = await asyncio.wrap_future(workers.run(self._call(arguments)))
        text = scrubber_of(self.server).text(output.text)
        return replace(fitted(text, context), failure=output.failure, doubt=output.doubt)

    async def _call(self, arguments: dict[str, Any]) -> ToolOutput:
        connection, label = connection_to(self.server), label_of(self.server)
        try:
            await connection.ready()
        except ConnectionError as error:
            return ToolOutput(f"{label} cannot be reached ({error}). Nothing ran.", "unavailable")
        try:
            result = await connection.call(self.name, arguments)
        except Exception as error:
            code = error.code if isinstance(error, MCPError) else None
            if code in _REFUSALS:
                return ToolOutput(f"{label} refused the call: {error}", "internal-error")
            # Never sent again from here: the server may have acted before it was lost.
            if code in (None, UNSENT, *_LOST):
                connection.close()
            if code == UNSENT:
                return ToolOutput(
                    f"{label} did not take the call ({error}). Nothing ran.", "unavailable"
                )
            problem = f"{label} failed during the call ({cause_of(error)})."
            return ToolOutput(problem, "unavailable", doubt="inferred")
        return ToolOutput(_text_of(result), "internal-error" if result.is_error else None)


_REFUSALS = (types.PARSE_ERROR, types.METHOD_NOT_FOUND, types.INVALID_PARAMS)
"""Any other error may have come after the tool had begun. A gateway's is an internal one."""
_LOST = (types.CONNECTION_CLOSED, types.INVALID_REQUEST)


def _text_of(result: types.CallToolResult) -> str:
    if not result.content and result.structured_content is not None:
        return json.dumps(result.structured_content, ensure_ascii=False)
    return "\n".join(map(_block_text, result.content))


def _block_text(block: types.ContentBlock) -> str:
    match block:
        case types.TextContent(text=text):
            return text
        case types.EmbeddedResource(resource=types.TextResourceContents(text=text)):
            return text
        case types.ResourceLink():
            return f"[resource {block.name}: {block.uri}]"
    return f"[{block.type} content, not shown]"
