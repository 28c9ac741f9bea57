"""One tool of an MCP server. It travels as configuration, and connects where it is called."""

import asyncio
import json
from base64 import b64decode
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any
from urllib.parse import unquote, urlsplit

from mcp import MCPError, types

from steadrun.events.files import File
from steadrun.events.scrub import Scrubber
from steadrun.tools.context import ToolContext
from steadrun.tools.mcp.connections import UNSENT, cause_of, connection_to, workers
from steadrun.tools.mcp.secrecy import label_of, scrubber_of
from steadrun.tools.mcp.server import MCPServer
from steadrun.tools.mending import mended
from steadrun.tools.output.fitting import fitted
from steadrun.tools.results import ToolError, ToolOutput, returned
from steadrun.tools.schema_parameters import SchemaParameters
from steadrun.tools.validation import error_in


class CheckedParameters(SchemaParameters):
    def bind(
        self, arguments: Mapping[str, Any], context: ToolContext | None
    ) -> tuple[list[Any], dict[str, Any]]:
        return super().bind(self._checked(arguments), context)

    def exact(self, arguments: Mapping[str, Any]) -> dict[str, Any]:
        return super().exact(self._checked(arguments))

    def _checked(self, arguments: Mapping[str, Any]) -> dict[str, Any]:
        given, error = dict(arguments), None
        with suppress(Exception):  # If its schema is broken, the server is the only judge.
            if error_in(given, self._schema):
                error = error_in(given := mended(given, self._schema), self._schema)
        if error:
            place = ".".join(map(str, error.absolute_path))
            raise ToolError(f"{place}: {error.message}" if place else error.message)
        return given


@dataclass(frozen=True, eq=False)
class RemoteTool:
    server: MCPServer
    name: str

    async def call(self, arguments: dict[str, Any], context: ToolContext) -> ToolOutput:
        scrub = scrubber_of(self.server)
        scrub.learn(context._scrub.secrets)
        output = await asyncio.wrap_future(workers.run(self._call(arguments, scrub)))
        shown = fitted(scrub.text(output.text), context)
        return replace(output, text=shown.text, full=shown.full)

    async def _call(self, arguments: dict[str, Any], scrub: Scrubber) -> ToolOutput:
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
        parts = _parts_of(result)
        texts = [part for part in parts if isinstance(part, str)]
        output = returned(parts if len(texts) < len(parts) else "\n".join(texts), scrub)
        return replace(output, failure="internal-error") if result.is_error else output


_REFUSALS = (types.PARSE_ERROR, types.METHOD_NOT_FOUND, types.INVALID_PARAMS)
"""Any other error may have come after the tool had begun. A gateway's is an internal one."""
_LOST = (types.CONNECTION_CLOSED, types.INVALID_REQUEST)


def _parts_of(result: types.CallToolResult) -> list[str | File]:
    parts = list(map(_part, result.content))
    if result.structured_content is not None and not any(isinstance(it, str) for it in parts):
        parts.insert(0, json.dumps(result.structured_content, ensure_ascii=False))
    return parts


def _part(block: types.ContentBlock) -> str | File:
    with suppress(ValueError):
        match block:
            case types.TextContent(text=text):
                return text
            case types.EmbeddedResource(resource=types.TextResourceContents(text=text)):
                return text
            case types.EmbeddedResource(resource=types.BlobResourceContents() as held):
                name = unquote(urlsplit(str(held.uri)).path)
                return File(b64decode(held.blob), name, held.mime_type)
            case types.ImageContent() | types.AudioContent():
                return File(b64decode(block.data), None, block.mime_type)
            case types.ResourceLink():
                return f"[resource {block.name}: {block.uri}]"
    return f"[{block.type} content that cannot be read]"
