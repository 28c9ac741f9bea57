"""YAML as people write it: any letter case in keys, and a clear word on each mistake."""

import io
import re
from collections.abc import Iterable
from difflib import get_close_matches
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, ConfigDict, ValidationError, model_validator

from steadrun.errors import SetupError, explain
from steadrun.inputs import read_bytes
from steadrun.yaml_input import parse_yaml

D = TypeVar("D", bound=BaseModel)


def nearest(name: str, choices: Iterable[str]) -> str:
    """Return the end of a message about a name that is not among the choices."""
    known = sorted(choices)
    close = get_close_matches(name, known, n=1)
    return f"did you mean {close[0]!r}?" if close else f"use one of: {', '.join(known) or '(none)'}"


def plain_key(key: object) -> str:
    return re.sub(r"[-\s]+", "_", str(key).strip().lower())


class Document(BaseModel):
    model_config = ConfigDict(frozen=True, coerce_numbers_to_str=True, defer_build=True)

    @model_validator(mode="before")
    @classmethod
    def _with_known_keys(cls, data: Any) -> Any:
        if not isinstance(data, dict):
            raise ValueError("it must be a mapping of keys to values")
        plain: dict[str, Any] = {}
        for key, value in data.items():
            if (name := plain_key(key)) not in cls.model_fields:
                raise ValueError(f"unknown key {key!r}: {nearest(name, cls.model_fields)}")
            if name in plain:
                raise ValueError(f"the key {name!r} is given twice")
            plain[name] = value
        return plain


def read_text(path: Path) -> str:
    try:
        return io.TextIOWrapper(io.BytesIO(read_bytes(path)), "utf-8-sig").read()
    except UnicodeDecodeError:
        raise SetupError(f"{path} is not UTF-8 text: save it as UTF-8") from None
    except OSError as error:
        raise SetupError(f"cannot read {path}: {error.strerror}") from None


def validated(form: type[D], data: Any, path: Path) -> D:
    try:
        return form.model_validate(data)
    except ValidationError as error:
        raise SetupError(f"{path}: {explain(error)}") from None


def read_document(form: type[D], path: Path) -> D:
    return validated(form, parse_yaml(read_text(path), path), path)
