"""A reply's text on its way to a reader, before and after it is recorded."""

from collections.abc import Iterator
from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class TextDelta:
    """A piece of the reply to the request at `seq`.

    An `offset` of 0 begins that reply. If it had already begun, a retry replaces what came before.
    """

    seq: int
    offset: int
    text: str
    run_id: str = ""
    answers: bool = True
    """False for a child's words to its parent, which are no part of the run's own answer."""


class TextCursor:
    """How much of one reply a reader has seen."""

    def __init__(self, seq: int, run_id: str, answers: bool) -> None:
        self.seq, self._run_id, self._answers = seq, run_id, answers
        self._seen = ""

    def advance(self, text: str, whole: bool) -> Iterator[TextDelta]:
        if text == self._seen or (self._seen.startswith(text) and not whole):
            return
        offset = len(self._seen) if text.startswith(self._seen) else 0
        self._seen = text
        yield TextDelta(self.seq, offset, text[offset:], self._run_id, self._answers)
