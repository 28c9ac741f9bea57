"""Secrets by name: a value is put in as a request leaves, and taken out of what comes back."""

import base64
import hmac
import html
import re
from collections.abc import Iterable, Iterator

from steadrun.events.scrub import REDACTED
from steadrun.settings import SECRET_PREFIX, tool_secrets
from steadrun.tools.results import ToolError

PLACEHOLDER = re.compile(
    r"\{\{secret:(\w+)(?:\|(sha(?:1|256|384|512))\|(hex|base64|base64url)\|([A-Za-z0-9+/=,]+))?\}\}"
)
"""A secret, or an HMAC by it: the digest, the encoding, and the key's prefix and the messages."""
SHORTEST_ENCODING = 8
"""A shorter piece of base64 would turn up by chance."""


def named_in(texts: Iterable[str]) -> list[str]:
    return sorted({found[1].upper() for text in texts for found in PLACEHOLDER.finditer(text)})


class Secrets:
    def __init__(self) -> None:
        self._values = tool_secrets()
        self._hidden = set(self._values.values())
        self._echo: str | None = None

    def hide(self, value: str) -> None:
        """Redact what was made from a secret, too."""
        self._hidden.add(value)
        self._echo = None

    def require(self, names: Iterable[str]) -> None:
        for name in names:
            if name not in self._values:
                raise ToolError(
                    f"the secret {name} is not set. The user can set {SECRET_PREFIX}{name}.",
                    "not-found",
                )

    def fill(self, text: str) -> str:
        self.require(named_in([text]))
        return PLACEHOLDER.sub(self._value_of, text)

    def _value_of(self, found: re.Match[str]) -> str:
        name, digest, encoding, packed = found.groups()
        if digest is None:
            return self._values[name.upper()]
        try:
            prefix, first, *others = map(base64.b64decode, packed.split(","))
        except ValueError:
            raise ToolError("a signature is malformed: make it with sign().") from None
        key = prefix + self._values[name.upper()].encode()
        for message in (first, *others):  # Each digest is the key of the next, as AWS has it.
            key = hmac.digest(key, message, digest)
        encode = base64.b64encode if encoding == "base64" else base64.urlsafe_b64encode
        signature = key.hex() if encoding == "hex" else encode(key).decode()
        self.hide(signature := signature.rstrip("=") if encoding == "base64url" else signature)
        return signature

    def redact(self, text: str) -> str:
        if self._echo is None:
            longest_first = sorted(self._hidden, key=len, reverse=True)
            self._echo = "|".join(form for value in longest_first for form in _forms(value))
        return re.sub(self._echo, REDACTED, text, flags=re.IGNORECASE) if self._echo else text


def _forms(value: str) -> Iterator[str]:
    """Yield patterns for a value as servers repeat it: plain, escaped, or inside base64."""
    yield "".join(f"(?:{'|'.join(_spellings(character))})" for character in value)
    data = value.encode()
    for skipped in range(3):
        whole_groups = data[skipped : skipped + (len(data) - skipped) // 3 * 3]
        for encode in (base64.b64encode, base64.urlsafe_b64encode):
            if len(encoded := encode(whole_groups).decode()) >= SHORTEST_ENCODING:
                yield re.escape(encoded)


def _spellings(character: str) -> Iterator[str]:
    yield re.escape(html.escape(character))
    yield "".join(f"%(?:25)?{byte:02x}" for byte in character.encode())
    yield rf"\\{{1,4}}u{ord(character):04x}|&#{ord(character)};|&#x{ord(character):x};"
    yield "[ +]" if character == " " else rf"\\{{0,3}}{re.escape(character)}"
