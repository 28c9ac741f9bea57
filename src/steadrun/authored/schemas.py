"""An authored tool's JSON Schema: whether it is sound, and whether arguments fit it."""

from collections.abc import Iterator, Mapping
from typing import Any

import pydantic_core
from jsonschema import Draft202012Validator, SchemaError, ValidationError, validators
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
    for part in _parts(schema):
        if "patternProperties" in part:
            raise ToolError("parameters: patternProperties is not supported")
        try:
            resolver.lookup(part.get("$ref", "#"))
            _matcher(part.get("pattern", ""))
        except Unresolvable:
            raise ToolError(f"parameters: the $ref {part['$ref']!r} is not in the schema") from None
        except pydantic_core.SchemaError:
            raise ToolError(
                f"parameters: the pattern {part['pattern']!r} may not look around or refer back"
            ) from None


def _parts(schema: Any) -> Iterator[Mapping[str, Any]]:
    if isinstance(schema, Mapping):
        yield schema
        for part in DRAFT202012.subresources_of(schema):
            yield from _parts(part)


def _matcher(pattern: str) -> pydantic_core.SchemaValidator:
    # Matching happens outside the sandbox, so it must take linear time, which `re` does not.
    return pydantic_core.SchemaValidator(pydantic_core.core_schema.str_schema(pattern=pattern))


def _pattern(_: object, pattern: str, value: object, __: object) -> Iterator[ValidationError]:
    if isinstance(value, str) and not _matcher(pattern).isinstance_python(value):
        yield ValidationError(f"{value[:100]!r} does not match {pattern!r}")


_Validator = validators.create(
    Draft202012Validator.META_SCHEMA, {**Draft202012Validator.VALIDATORS, "pattern": _pattern}
)


def misfit(schema: Mapping[str, Any], arguments: Mapping[str, Any]) -> str | None:
    """Say what is wrong with the arguments, if anything."""
    # With an empty registry, so that a `$ref` is never fetched.
    # Without `$schema`, which would bring back the library's own validator.
    validator = _Validator({k: v for k, v in schema.items() if k != "$schema"}, registry=Registry())
    try:
        error = best_match(validator.iter_errors(dict(arguments)))
    except (RecursionError, Unresolvable):
        return "the schema's references lead nowhere, or round in a circle"
    if error is None:
        return None
    place = ".".join(map(str, error.absolute_path))
    return f"{place}{': ' if place else ''}{error.message[:MAX_PROBLEM_CHARACTERS]}"
