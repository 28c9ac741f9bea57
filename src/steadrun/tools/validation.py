"""Checking a value against a JSON Schema that someone else wrote, in any draft."""

import re
from collections.abc import Iterator
from functools import cache
from typing import Any

from jsonschema import Draft202012Validator, ValidationError
from jsonschema.exceptions import best_match
from jsonschema.validators import extend, validator_for
from pydantic_core import SchemaError, SchemaValidator, core_schema
from referencing import Registry


def error_in(value: Any, schema: dict[str, Any]) -> ValidationError | None:
    """A schema that is itself broken may raise anything."""
    # An empty registry, or a `$ref` would be fetched from the network.
    validator = _lenient(validator_for(schema, Draft202012Validator))(schema, registry=Registry())
    try:
        error: ValidationError | None = best_match(validator.iter_errors(value))
    except BaseException as failure:
        # A reference to itself exhausts the stack, and a Rust library then raises no Exception.
        if type(failure).__name__ == "PanicException":
            raise RecursionError("the schema refers to itself without end") from None
        raise
    return error


@cache
def _lenient(dialect: Any) -> Any:
    return extend(dialect, {"pattern": _pattern})  # type: ignore[no-untyped-call]


def _pattern(_: Any, pattern: str, value: Any, __: Any) -> Iterator[ValidationError]:
    """Patterns are JavaScript's. Python lacks its `\\p{...}`, and Rust its look-arounds."""
    if not isinstance(value, str):
        return
    try:
        matches = SchemaValidator(core_schema.str_schema(pattern=pattern)).isinstance_python(value)
    except SchemaError:
        matches = bool(re.search(re.sub(r"\(\?<(?=\w)", "(?P<", pattern), value))
    if not matches:
        yield ValidationError(f"{value!r} does not match {pattern!r}")
