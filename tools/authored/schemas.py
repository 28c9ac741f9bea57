"""An authored tool's JSON Schema: whether it is sound, and whether arguments fit it."""

from collections.abc import Iterator, Mapping
from typing import Any

from jsonschema import Draft202012Validator, SchemaError
from jsonschema.exceptions import best_match
from referencing import Registry
from referencing.exceptions import Unresolvable
from referencing.jsonschema import DRAFT202012

from steadrun.tools.results import ToolError

MAX_PROBLEM_CHARACTERS = 500


def check_schema(schema: Mapping[str, Any]) -> None:
    try:
        Draft202012Validator.check_schema(dict(schema))
    except SchemaError as error:
        place = "".join(f".{part}" for part in error.absolute_path)
        raise ToolError(f"parameters{place}: {error.message[:MAX_PROBLEM_CHARACTERS]}") from None
    if schema.get("type") != "object":
        raise ToolError('parameters.type: it must be "object"')
    resolver = Registry().resolver_with_root(DRAFT202012.create_resource(schema))
    for reference in _references(schema):
        try:
            resolver.lookup(reference)
        except Unresolvable:
            raise ToolError(f"parameters: the $ref {reference!r} is not in the schema") from None


def _references(schema: Any) -> Iterator[str]:
    if isinstance(schema, Mapping):
        if isinstance(reference := schema.get("$ref"), str):
            yield reference
        for part in DRAFT202012.subresources_of(schema):
            yield from _references(part)


def misfit(schema: Mapping[str, Any], arguments: Mapping[str, Any]) -> str | None:
    """Say what is wrong with the arguments, if anything."""
    # With an empty registry, so that a `$ref` is never fetched.
    validator = Draft202012Validator(schema, registry=Registry())
    try:
        error = best_match(validator.iter_errors(dict(arguments)))
    except (RecursionError, Unresolvable):
        return "the schema's references lead nowhere, or round in a circle"
    if error is None:
        return None
    place = ".".join(map(str, error.absolute_path))
    return f"{place}{': ' if place else ''}{error.message[:MAX_PROBLEM_CHARACTERS]}"
