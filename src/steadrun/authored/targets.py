"""Targets: what a grant is for, written as KIND:PLACE."""

import json
import re
from collections.abc import Mapping
from pathlib import PurePath

from steadrun.events.profile import PORTABLE_TOOL_NAME
from steadrun.projections.calls import Call
from steadrun.tools.context import ToolContext
from steadrun.tools.project import Project
from steadrun.tools.results import ToolError
from steadrun.tools.web.client import READING_METHODS
from steadrun.tools.web.hosts import origin_of, parsed
from steadrun.tools.web.secrets import named_in

FORMS = "fetch:URL, send:URL, secret:NAME@URL, read:PATH, write:PATH or tool:NAME"


def targets_of(call: Call, context: ToolContext) -> list[str]:
    """Return what a subtask reaches. Its arguments must have passed screening."""
    arguments = call.arguments
    if not (call.task and call.task.provided):
        return [f"tool:{call.tool.lower()}"]
    if call.tool == "http_request":
        origin = origin_of(parsed(str(arguments["url"])))
        kind = "fetch" if arguments.get("method", "GET") in READING_METHODS else "send"
        secrets = named_in([json.dumps([arguments.get(k) for k in ("headers", "params", "auth")])])
        targets = [f"{kind}:{origin}", *(f"secret:{name}@{origin}" for name in secrets)]
        if isinstance(auth := arguments.get("auth"), dict) and "token_url" in auth:
            issuer = origin_of(parsed(str(auth["token_url"])))
            names = named_in([json.dumps(auth)])
            targets += [f"secret:{name}@{issuer}" for name in names] or [f"send:{issuer}"]
        return list(dict.fromkeys(targets))
    if call.tool in ("file_read", "file_write"):
        path = Project.here(context).resolve(str(arguments["path"]))
        return [f"{call.tool.removeprefix('file_')}:{path}"]
    return []


def ruling_on(target: str, decided: Mapping[str, bool]) -> bool | None:
    """A grant for a folder covers what is below it, and the nearest decision counts."""
    kind, _, place = target.partition(":")
    folders = PurePath(place).parents if kind in ("read", "write") else ()
    covering = (target, *(f"{kind}:{folder}/" for folder in folders))
    return next((decided[one] for one in covering if one in decided), None)


def canonical(written: str) -> str:
    """Return a target that a person typed as `targets_of` would give it."""
    kind, _, place = written.strip().partition(":")
    match kind := kind.lower():
        case "fetch" | "send":
            return f"{kind}:{origin_of(parsed(place))}"
        case "secret" if named := re.fullmatch(r"(\w+)@(.+)", place):
            return f"secret:{named[1].upper()}@{origin_of(parsed(named[2]))}"
        case "read" | "write" if place:
            path = Project.here().resolve(place)
            return f"{kind}:{path}" + "/" * (path.is_dir() or place.endswith("/"))
        case "tool" if re.fullmatch(PORTABLE_TOOL_NAME, place):
            return f"tool:{place.lower()}"
    raise ToolError(f"{written[:100]!r} is no target: write {FORMS}")
