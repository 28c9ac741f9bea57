"""The user's file of facts about models, which win over the registry's."""

from fnmatch import fnmatchcase
from functools import lru_cache
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from steadrun.errors import SetupError, explain
from steadrun.inputs import read_bytes
from steadrun.providers.cards import Card
from steadrun.providers.vendors import FAKE, VENDORS, vendor_of
from steadrun.settings import Settings
from steadrun.yaml_input import parse_yaml

Overrides = tuple[tuple[str, str], ...]
"""Pairs of a model string, where `*` is any text, and the JSON of the facts that it was given."""


def overrides_of(settings: Settings) -> Overrides:
    path = (settings.models_file or settings.home / "models.yaml").expanduser()
    try:
        return _parsed(path, read_bytes(path))
    except OSError as error:
        absent = isinstance(error, (FileNotFoundError, NotADirectoryError))
        if absent and settings.models_file is None:
            return ()
        raise SetupError(f"the models file {path} cannot be read: {error.strerror}") from None


def user_facts(model: str, overrides: Overrides) -> dict[str, Any]:
    """An exact name wins over a pattern, and a later pattern over an earlier one."""
    facts: dict[str, Any] = {}
    for pattern, given in sorted(overrides, key=lambda entry: "*" not in entry[0]):
        if fnmatchcase(model.lower(), pattern.lower()):
            card = Card.model_validate_json(given)
            facts |= {name: getattr(card, name) for name in card.model_fields_set}
    return facts


@lru_cache(maxsize=16)
def _parsed(path: Path, content: bytes) -> Overrides:
    entries = parse_yaml(content, path) or {}
    if not isinstance(entries, dict):
        raise SetupError(f"{path} must map model strings, such as ollama:qwen3, to their facts")
    return tuple(_entry(path, str(model), facts) for model, facts in entries.items())


def _entry(path: Path, model: str, facts: object) -> tuple[str, str]:
    vendor, colon, name = (part.strip() for part in model.partition(":"))
    pattern = f"{vendor.lower()}{colon}{name}"
    if pattern != FAKE and not (vendor_of(pattern) in VENDORS and name):
        raise SetupError(f"{path}: {model!r} is not VENDOR:NAME, with one of {', '.join(VENDORS)}")
    try:
        card = Card.model_validate(_lower_keys(facts or {}))
    except ValidationError as error:
        raise SetupError(f"{path}: {model}: {explain(error)}") from None
    return pattern, card.model_dump_json(exclude_unset=True)


def _lower_keys(facts: object) -> object:
    if not isinstance(facts, dict):
        return facts
    return {str(name).lower(): _lower_keys(value) for name, value in facts.items()}
