"""Finding the JSON in a model's reply."""

from pydantic import JsonValue
from pydantic_core import from_json


def json_in(text: str) -> JsonValue:
    """Raise ValueError, with a message for the model, if the text holds none."""
    value: JsonValue = from_json(text, allow_inf_nan=False)
    return value
