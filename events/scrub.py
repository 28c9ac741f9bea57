"""What is taken out of an event before anything stores, hashes or folds it."""

from collections.abc import Iterable
from typing import Any, TypeVar

from pydantic_core import PydanticSerializationError, to_json

from steadrun.events.base import Value

V = TypeVar("V", bound=Value)

REDACTED = "[redacted]"


def _could_be_a_key(secret: str) -> bool:
    # Local servers take any key, and a stand-in such as "anything" is also a word that people use.
    return len(secret) >= 16 or (len(secret) >= 8 and any(map(str.isdigit, secret)))


class Scrubber:
    """Replaces keys, and lone surrogates, which neither UTF-8 nor the vendors accept."""

    def __init__(self, secrets: Iterable[str] = ()) -> None:
        self._secrets = sorted(filter(_could_be_a_key, secrets), key=len, reverse=True)
        self._as_json = [to_json(_without_surrogates(secret))[1:-1] for secret in self._secrets]

    def __call__(self, value: V) -> V:
        try:
            encoded = to_json(value)
            if not any(secret in encoded for secret in self._as_json):
                return value
        except PydanticSerializationError:
            pass
        clean: V = self._clean(value)
        return clean

    def text(self, text: str) -> str:
        for secret in self._secrets:
            text = text.replace(secret, REDACTED)
        return _without_surrogates(text)

    def _clean(self, item: Any) -> Any:
        match item:
            case str():
                return self.text(item)
            case Value():
                return item.model_copy(update={name: self._clean(part) for name, part in item})
            case dict():
                return {self._clean(key): self._clean(part) for key, part in item.items()}
            case list() | tuple():
                return type(item)(map(self._clean, item))
        return item


def _without_surrogates(text: str) -> str:
    """Join the halves that make a pair, and turn any other into U+FFFD."""
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
