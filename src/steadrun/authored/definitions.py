"""From what a person or a model wrote to a definition, or to the field or line that is wrong."""

import ast
import json
import re
from collections.abc import Collection, Mapping
from typing import Any

from pydantic import ValidationError

from steadrun.authored import sandbox
from steadrun.authored.effects import EFFECTS
from steadrun.authored.nesting import require_shallow
from steadrun.authored.pacing import gap_of
from steadrun.authored.schemas import check_schema, misfit
from steadrun.errors import explain
from steadrun.events.authored import Definition
from steadrun.events.profile import PORTABLE_TOOL_NAME
from steadrun.events.scrub import Scrubber
from steadrun.tools.capabilities import FAMILIES, actions_of
from steadrun.tools.results import ToolError

MAX_DEFINITION_CHARACTERS = 200_000
MAX_DESCRIPTION_CHARACTERS = 1000
MAX_EXAMPLES = 10

_RESERVED = {*EFFECTS, *FAMILIES, *(name for family in FAMILIES for name in actions_of(family))}


def checked(written: object, scrub: Scrubber, taken: Collection[str] = ()) -> Definition:
    """`taken` names the agent's own tools. Raise ToolError for the first fault."""
    fields = _with_plain_keys(_as_json(written), "a definition")
    require_shallow(fields, "it")
    if "source" in fields:
        source = _with_plain_keys(fields["source"], "source")
        if str(source.get("rate")).strip().lower() == "unknown":
            del source["rate"]
        fields["source"] = {key.replace("license", "licence"): v for key, v in source.items()}
    if isinstance(fields.get("examples"), list):
        fields["examples"] = [_as_example(example) for example in fields["examples"]]
    try:
        definition = Definition.model_validate(fields)
    except ValidationError as error:
        raise ToolError(explain(error)) from None
    if scrub(definition) != definition:
        raise ToolError('it holds the value of a key: refer to one as secret("NAME")')
    definition = _tidied(definition)
    _check_labels(definition, taken)
    if definition.source and definition.source.rate and not gap_of(definition):
        raise ToolError('source.rate: write it as "60/minute" or "5/10 seconds", or leave it out')
    check_schema(definition.parameters)
    _check_code(fields["code"].removeprefix("\ufeff"), definition.parameters)
    if len(definition.examples) > MAX_EXAMPLES:
        raise ToolError(f"examples: there may be at most {MAX_EXAMPLES}")
    for number, example in enumerate(definition.examples):
        if problem := misfit(definition.parameters, example.arguments):
            raise ToolError(f"examples.{number}: {problem}")
    return definition


def _as_json(written: object) -> Any:
    # Piece by piece, since a few YAML aliases can stand for more than memory holds.
    pieces, size = [], 0
    try:
        for piece in json.JSONEncoder(allow_nan=False, default=str).iterencode(written):
            pieces.append(piece)
            if (size := size + len(piece)) > MAX_DEFINITION_CHARACTERS:
                raise ToolError(f"it is over the limit of {MAX_DEFINITION_CHARACTERS:,} characters")
        return json.loads("".join(pieces))
    except (TypeError, ValueError, RecursionError) as error:
        raise ToolError(f"it cannot be written as JSON: {explain(error)}") from None


def _with_plain_keys(data: object, what: str) -> dict[str, Any]:
    if not isinstance(data, dict):
        raise ToolError(f"{what} must be a mapping of keys to values")
    plain = {re.sub(r"[-\s]+", "_", key.strip().lower()): value for key, value in data.items()}
    if len(plain) < len(data):
        raise ToolError(f"{what} gives a key twice")
    return {key: value for key, value in plain.items() if value is not None}


def _as_example(written: object) -> object:
    """An example may be just its arguments."""
    if isinstance(written, dict) and "arguments" not in map(str.lower, written):
        return {"arguments": written}
    return _with_plain_keys(written, "each of the examples")


def _tidied(definition: Definition) -> Definition:
    def plain(text: str) -> str:
        return re.sub(r"\r\n?", "\n", text.removeprefix("\ufeff"))

    prose = ("name", "description", "long_description", "publisher", "uses_model")
    update = {name: plain(getattr(definition, name)).strip() for name in prose}
    code = re.sub(r"\A\s*\n", "", plain(definition.code)).rstrip() + "\n"
    return definition.model_copy(update={**update, "code": code})


def _check_labels(definition: Definition, taken: Collection[str]) -> None:
    name = definition.name
    if not re.fullmatch(PORTABLE_TOOL_NAME, name):
        raise ToolError(
            "name: it takes up to 64 letters, digits, _ and -, and starts with no digit"
        )
    if name.lower() in _RESERVED:
        raise ToolError(f"name: {name!r} is the name of a built-in tool")
    if name.lower() in map(str.lower, taken):
        raise ToolError(f"name: the agent has a tool of its own named {name!r}")
    if not 0 < len(definition.description) <= MAX_DESCRIPTION_CHARACTERS:
        raise ToolError(f"description: it takes 1 to {MAX_DESCRIPTION_CHARACTERS:,} characters")


def _check_code(code: str, schema: Mapping[str, Any]) -> None:
    try:
        module = ast.parse(code)
        compile(module, "code", "exec", dont_inherit=True)  # Finds a stray `return`. Runs nothing.
    except SyntaxError as error:
        raise ToolError(f"code, line {error.lineno or 1}: {error.msg} (SyntaxError)") from None
    except (ValueError, RecursionError, MemoryError) as error:
        raise ToolError(f"code: it cannot be parsed ({explain(error)})") from None
    entries = [n for n in module.body if isinstance(n, ast.FunctionDef) and n.name == "run"]
    if not entries:
        raise ToolError("code: it must define run at its top level, with a plain `def run(...)`")
    if line := _yields(entries[-1]):
        raise ToolError(f"code, line {line}: run must return its result, not yield")
    sandbox.check(code)
    _check_signature(entries[-1], schema)


def _yields(function: ast.FunctionDef) -> int | None:
    """Return the line of a yield that is the function's own."""
    unread: list[ast.AST] = [*function.body]
    while unread:
        if isinstance(node := unread.pop(), (ast.Yield, ast.YieldFrom)):
            return node.lineno
        if not isinstance(node, (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda)):
            unread += ast.iter_child_nodes(node)
    return None


def _check_signature(run: ast.FunctionDef, schema: Mapping[str, Any]) -> None:
    given, place = run.args, f"code, line {run.lineno}"
    names = [argument.arg for argument in (*given.args, *given.kwonlyargs)]
    offered = [*schema.get("properties", ()), *schema.get("required", ())]
    for name in () if given.kwarg else offered:
        if name not in names:
            raise ToolError(f"{place}: run does not take {name!r}, which is in parameters")
    mandatory = given.args[: len(given.args) - len(given.defaults)]
    mandatory += (
        a for a, default in zip(given.kwonlyargs, given.kw_defaults, strict=True) if not default
    )
    for argument in mandatory if "properties" in schema else ():
        if argument.arg not in offered:
            raise ToolError(f"{place}: run needs {argument.arg!r}, which is not in parameters")
