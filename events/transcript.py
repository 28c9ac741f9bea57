"""A conversation that grows in constant time and carries a rolling hash."""

from collections.abc import Callable, Iterator
from hashlib import blake2b
from typing import Any, TypeVar

from steadrun.events.messages import AssistantMessage, Message, files_in

T = TypeVar("T")

IMAGE_WEIGHT = 5600
PDF_BYTES_PER_CHARACTER = 20


def digest_of(*parts: bytes) -> bytes:
    return blake2b(b"\0".join(parts), digest_size=16).digest()


class Transcript:
    """An immutable list of messages, which shares all but its last with the one before it."""

    __slots__ = ("_encodings", "_last", "_previous", "digest", "length", "size", "weight")

    def __init__(self) -> None:
        self._previous: Transcript | None = None
        self._last: Message | None = None
        self._encodings: dict[Callable[[Message], Any], list[Any]] | None = None
        self.digest = b""
        self.length = 0
        self.size = 0
        """Bytes of JSON in all its messages."""
        self.weight = 0
        """The same, with each attachment counted as the text that it is roughly worth."""

    def plus(self, *messages: Message) -> "Transcript":
        head = self
        for message in messages:
            encoded = message.__pydantic_serializer__.to_json(message, exclude_defaults=True)
            role = b"assistant" if isinstance(message, AssistantMessage) else b"input"
            longer = Transcript()
            longer._previous, longer._last = head, message
            longer.digest = digest_of(head.digest, role, encoded)
            longer.length, longer.size = head.length + 1, head.size + len(encoded)
            longer.weight = head.weight + len(encoded) + _attachments_discount(message)
            head = longer
        return head

    @property
    def last(self) -> Message | None:
        return self._last

    def since(self, earlier: "Transcript") -> list[Message] | None:
        """Return the messages added to `earlier`, or None if this does not continue it."""
        added: list[Message] = []
        for node, message in self._backwards():
            if node.length <= earlier.length:
                return added[::-1] if node.digest == earlier.digest else None
            added.append(message)
        return added[::-1] if earlier.length == 0 else None

    def encoded(self, encode: Callable[[Message], T]) -> list[T]:
        """Return every message through `encode`, which runs only on those added since last time."""
        known: list[T] = []
        fresh = []
        for node, message in self._backwards():
            if node._encodings and encode in node._encodings:
                known = node._encodings[encode]
                # The list is shared, and may have grown along another branch.
                known = known if len(known) == node.length else known[: node.length]
                break
            fresh.append(encode(message))
        known += reversed(fresh)
        if fresh:
            self._encodings = {**(self._encodings or {}), encode: known}
        return known[:]

    def _backwards(self) -> Iterator[tuple["Transcript", Message]]:
        node = self
        while node._previous is not None and node._last is not None:
            yield node, node._last
            node = node._previous

    def __iter__(self) -> Iterator[Message]:
        return reversed([message for _, message in self._backwards()])

    def __len__(self) -> int:
        return self.length

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Transcript) and self.digest == other.digest

    def __hash__(self) -> int:
        return hash(self.digest)

    def __reduce__(self) -> tuple[Any, ...]:
        # Pickling the links themselves would recurse once per message.
        return transcript_of, tuple(self)

    def __repr__(self) -> str:
        return f"Transcript({list(self)!r})"


def _attachments_discount(message: Message) -> int:
    if not (files := files_in(message)):
        return 0
    return sum(
        (len(item.data) // PDF_BYTES_PER_CHARACTER if "pdf" in item.media_type else IMAGE_WEIGHT)
        - len(item.data)
        for item in files
    )


EMPTY = Transcript()


def transcript_of(*messages: Message) -> Transcript:
    return EMPTY.plus(*messages)
