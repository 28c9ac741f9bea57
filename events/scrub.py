"""What is taken out of an event before anything stores, hashes or folds it."""

import base64
import json
from collections.abc import Iterable, Iterator
from typing import Any, TypeVar
from urllib.parse import quote, quote_plus

from pydantic_core import PydanticSerializationError, to_json

from steadrun.credentials import could_be_a_key
from steadrun.events.base import Value

V = TypeVar("V", bound=Value)

REDACTED = "[redacted]"
SHORTEST_ENCODING = 16
"""A shorter piece of base64 might turn up by chance."""


class Scrubber:
    """Replaces secrets, and lone surrogates, which neither UTF-8 nor the vendors accept.

    Scrub a text before cutting it: half a secret is not found.
    """

    def __init__(self, secrets: Iterable[str] = ()) -> None:
        self._known: frozenset[str] = frozenset()
        self.forms: list[str] = []
        """Each secret in each of its spellings, longest first."""
        self._as_json: list[bytes] = []
        self.learn(secrets)

    @property
    def secrets(self) -> frozenset[str]:
        return self._known

    def learn(self, secrets: Iterable[str]) -> None:
        if (known := self._known.union(secrets)) == self._known:
            return
        forms = {form for secret in filter(could_be_a_key, known) for form in _forms(secret)}
        self._as_json = [to_json(form)[1:-1] for form in forms]
        self.forms, self._known = sorted(forms, key=lambda form: (-len(form), form)), known

    def __call__(self, value: V) -> V:
        try:
            encoded = to_json(value)
            if not any(form in encoded for form in self._as_json):
                return value
        except PydanticSerializationError:
            pass
        clean: V = self.data(value)
        return clean

    def text(self, text: str) -> str:
        for form in self.forms:
            text = text.replace(form, REDACTED)
        return _without_surrogates(text)

    def data(self, item: Any) -> Any:
        match item:
            case str():
                return self.text(item)
            case Value():
                return item.model_copy(update={name: self.data(part) for name, part in item})
            case dict():
                return {self.data(key): self.data(part) for key, part in item.items()}
            case list() | tuple():
                return type(item)(map(self.data, item))
        return item


def _forms(secret: str) -> Iterator[str]:
    """Yield a secret as it is, and as JSON, a repr, a URL and a Basic header spell it."""
    secret = _without_surrogates(secret)
    yield from (secret, " ".join(secret.split()), repr(secret)[1:-1])
    yield from (json.dumps(secret, ensure_ascii=plain)[1:-1] for plain in (True, False))
    yield from (quote(secret), quote(secret, safe=""), quote_plus(secret))
    data = secret.encode()
    for skipped in range(3):
        whole_groups = data[skipped : skipped + (len(data) - skipped) // 3 * 3]
        if len(encoded := base64.b64encode(whole_groups).decode()) >= SHORTEST_ENCODING:
            yield encoded


def _without_surrogates(text: str) -> str:
    """Join the halves that make a pair, and turn any other into U+FFFD."""
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
