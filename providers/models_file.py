"""The user's file of endpoints, and of facts about models, which win over the registry's."""

import re
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from functools import lru_cache
from pathlib import Path
from typing import Annotated, Any, TypeVar

from pydantic import ConfigDict, Field, PositiveFloat, PositiveInt, ValidationError

from steadrun.errors import SetupError, explain
from steadrun.events.base import Value
from steadrun.inputs import read_bytes
from steadrun.providers.cards import Card, Facts
from steadrun.providers.vendors import FAKE, PROXY, VENDORS, Api, vendor_of
from steadrun.settings import Settings
from steadrun.yaml_input import parse_yaml

V = TypeVar("V", bound=Value)

Overrides = tuple[tuple[str, str], ...]
"""Pairs of a model string, where `*` is any text, and the JSON of the facts that it was given."""

_AS_WRITTEN = ("headers", "query", "parameters")


class EndpointKeys(Value):
    """An endpoint of the user's own, or changes to a ready-made one."""

    model_config = ConfigDict(coerce_numbers_to_str=True)

    api: Api | None = None
    base_url: str | None = None
    key_env: str | None = None
    token: str | None = None
    headers: dict[Annotated[str, Field(pattern=r"^[\w.-]+$")], str] = Field(default_factory=dict)
    query: dict[str, str] = Field(default_factory=dict)
    concurrency: PositiveInt | None = None
    requests_per_minute: PositiveInt | None = None
    tokens_per_minute: PositiveInt | None = None
    timeout_seconds: PositiveFloat | None = None


@dataclass(frozen=True)
class ModelsFile:
    path: Path
    overrides: Overrides = ()
    endpoints: dict[str, EndpointKeys] = field(default_factory=dict)


def models_file_of(settings: Settings) -> ModelsFile:
    path = settings.models_path
    try:
        return _parsed(path, read_bytes(path))
    except OSError as error:
        absent = isinstance(error, (FileNotFoundError, NotADirectoryError))
        if absent and settings.models_file is None:
            return ModelsFile(path)
        raise SetupError(f"the models file {path} cannot be read: {error.strerror}") from None


def overrides_of(settings: Settings) -> Overrides:
    return models_file_of(settings).overrides


def user_facts(model: str, overrides: Overrides) -> list[Facts]:
    """Weakest first: an exact name wins over a pattern, and a later pattern over an earlier one."""
    ordered = sorted(overrides, key=lambda entry: "*" not in entry[0])
    given = (facts for pattern, facts in ordered if fnmatchcase(model.lower(), pattern.lower()))
    cards = map(Card.model_validate_json, given)
    return [{name: getattr(card, name) for name in card.model_fields_set} for card in cards]


@lru_cache(maxsize=16)
def _parsed(path: Path, content: bytes) -> ModelsFile:
    entries = parse_yaml(content, path) or {}
    if not isinstance(entries, dict):
        raise SetupError(f"{path} must map model strings, such as ollama:qwen3, to their facts")
    declared = next((v for k, v in entries.items() if str(k).lower() == "endpoints"), None) or {}
    if not isinstance(declared, dict):
        raise SetupError(f"{path}: endpoints must map each one's name to its api and base_url")
    endpoints = dict(_endpoint(path, str(name).lower(), keys) for name, keys in declared.items())
    models = [(f"{name}:*", {"api": keys.api}) for name, keys in endpoints.items() if keys.api]
    models += [(str(k), v) for k, v in entries.items() if str(k).lower() != "endpoints"]
    names = [*VENDORS, *(name for name in endpoints if name not in VENDORS)]
    return ModelsFile(path, tuple(_entry(path, *entry, names) for entry in models), endpoints)


def _endpoint(path: Path, name: str, given: object) -> tuple[str, EndpointKeys]:
    where = f"{path}: endpoint {name!r}"
    if name in (FAKE, PROXY) or not re.fullmatch(r"[a-z0-9][a-z0-9_.-]{0,39}", name):
        raise SetupError(f"{where} needs another name: letters, digits and -, and not {FAKE}")
    keys = _validated(EndpointKeys, given, where)
    if name not in VENDORS and not (keys.api and keys.base_url):
        raise SetupError(f"{where} needs a base_url, and an api such as openai-chat")
    if keys.key_env and keys.token:
        raise SetupError(f"{where} takes key_env or token, and not both")
    # Neither message repeats the value, which may be a key that was put there by mistake.
    if keys.key_env and not re.fullmatch(r"[A-Za-z_]\w*", keys.key_env, re.ASCII):
        raise SetupError(f"{where}: key_env is the name of a variable, and not the key itself")
    if keys.token and not re.fullmatch(r".+:[A-Za-z_]\w*", keys.token):
        raise SetupError(f"{where}: token names a function, as file.py:name or module:name")
    return name, keys


def _entry(path: Path, model: str, facts: object, endpoints: list[str]) -> tuple[str, str]:
    vendor, colon, name = (part.strip() for part in model.partition(":"))
    pattern = f"{vendor.lower()}{colon}{name}"
    if pattern != FAKE and not (vendor_of(pattern) in endpoints and name):
        raise SetupError(
            f"{path}: {model!r} is not VENDOR:NAME, with one of {', '.join(endpoints)}"
        )
    return pattern, _validated(Card, facts, f"{path}: {model}").model_dump_json(exclude_unset=True)


def _validated(kind: type[V], given: object, where: str) -> V:
    try:
        return kind.model_validate(_lower_keys(given or {}))
    except ValidationError as error:
        raise SetupError(f"{where}: {explain(error)}") from None


def _lower_keys(given: Any) -> Any:
    if not isinstance(given, dict):
        return given
    lowered = {str(name).lower(): value for name, value in given.items()}
    return {k: _as_text(v) if k in _AS_WRITTEN else _lower_keys(v) for k, v in lowered.items()}


def _as_text(given: Any) -> Any:
    """YAML reads an unquoted `2024-10-21` as a date, and `true` as a truth value."""
    if not isinstance(given, dict):
        return given
    plain = (type(None), dict, list, str)
    return {k: v if isinstance(v, plain) else str(v).lower() for k, v in given.items()}
