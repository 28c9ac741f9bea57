"""An entry of persistent memory: what it is made of, and what time does to it."""

import math
import re
from collections.abc import Sequence
from datetime import UTC, datetime
from hashlib import sha256
from typing import Any

from steadrun.credentials import discloses_a_secret
from steadrun.events.base import Record, Value
from steadrun.events.memory import Claim
from steadrun.projections.memory.words import one_line, phrase, says_all_of, words

MAX_CONTENT = 500
DAY = 86_400
HALF_LIFE = STALE_AFTER = 7 * DAY
FADES_AFTER, FADES_BELOW = 30 * DAY, 3
LAPSES_AFTER, LAPSES_BELOW = 90 * DAY, 7

_ENTITY = re.compile(r"`([^`]+)`|\b([\w/-]{2,}\.[a-z]{1,4}|[A-Z][a-z]+(?:[A-Z][a-z]+)+)\b")


class Mention(Value):
    """One event's part in an entry."""

    id: str
    run_id: str
    seq: int
    at: float
    source: str
    claim: Claim

    @classmethod
    def of(cls, record: Record, claim: Claim, source: str, nth: int = 0) -> "Mention":
        return cls(
            id=mention_id(record, nth),
            run_id=record.run_id,
            seq=record.seq,
            at=record.at.timestamp(),
            source=source,
            claim=claim.model_copy(update={"text": one_line(claim.text, MAX_CONTENT)}),
        )


def is_a_secret(claim: Claim) -> bool:
    label = (claim.key or "").replace("_", " ")
    # "wifi_password" names what a bare value is.
    is_bare = len(claim.text.split()) <= 2
    return discloses_a_secret(f"{label}: {claim.text}" if is_bare else claim.text)


def mention_id(record: Record, nth: int = 0) -> str:
    """Free of the event's position, so that it names the same thing in any copy of the log."""
    return "m" + sha256(f"{record.stream} {record.seq} {record.id} {nth}".encode()).hexdigest()[:12]


def content_of(mentions: Sequence[Mention]) -> str:
    """Join the texts, leaving out any that another says in full."""
    kept: list[str] = []
    for text in (mention.claim.text for mention in mentions):
        if not any(says_all_of(other, text) for other in kept):
            kept = [*(other for other in kept if not says_all_of(text, other)), text]
    return " | ".join(kept)


def searchable(mentions: Sequence[Mention]) -> str:
    claims = [mention.claim for mention in mentions]
    return " ".join(part for c in claims for part in (c.key or "", c.text, *c.tags))


class MemoryEntry(Value):
    number: int
    """Orders a namespace's entries by age."""
    written: int
    """The position of the event that last changed its text."""
    mentions: tuple[Mention, ...]
    content: str
    importance: int
    used_at: float
    accesses: int = 0
    faded_at: float = 0

    @property
    def id(self) -> str:
        return self.mentions[0].id

    @property
    def type(self) -> str:
        return self.mentions[0].claim.type

    @property
    def keys(self) -> list[str]:
        return list(dict.fromkeys(m.claim.key for m in self.mentions if m.claim.key))

    @property
    def tags(self) -> list[str]:
        return list(dict.fromkeys(tag for m in self.mentions for tag in m.claim.tags))

    @property
    def phrase(self) -> str:
        return phrase(searchable(self.mentions))

    @property
    def words(self) -> list[str]:
        return words(searchable(self.mentions))

    @property
    def expires_at(self) -> float:
        return max(m.at + DAY * (m.claim.lifetime_days or math.inf) for m in self.mentions)

    @property
    def lapses_at(self) -> float:
        unused = self.used_at + LAPSES_AFTER if self.importance < LAPSES_BELOW else math.inf
        return min(unused, self.expires_at)

    @property
    def fades_at(self) -> float:
        fades = 1 < self.importance < FADES_BELOW
        return max(self.used_at, self.faded_at) + FADES_AFTER if fades else math.inf

    def is_stale(self, now: float) -> bool:
        return now - self.mentions[-1].at >= STALE_AFTER

    def used(self, now: float) -> "MemoryEntry":
        update = {"accesses": self.accesses + 1, "used_at": max(self.used_at, now)}
        return self.model_copy(update=update)

    def made_of(self, mentions: Sequence[Mention], position: int) -> "MemoryEntry":
        update = {"mentions": tuple(mentions), "content": content_of(mentions), "written": position}
        return self.model_copy(update=update)

    def to_dict(self, now: float) -> dict[str, Any]:
        """Return the form that `steadrun memory` prints."""
        mentions, latest = self.mentions, self.mentions[-1]
        return {
            "id": self.id,
            "content": self.content,
            "run_id": latest.run_id,
            "seq": latest.seq,
            "type": self.type,
            "importance": self.importance,
            "source": latest.source,
            "keys": self.keys,
            "tags": self.tags,
            "entities": list(dict.fromkeys(a or b for a, b in _ENTITY.findall(self.content))),
            "evidence": list(dict.fromkeys(ref for m in mentions for ref in m.claim.evidence)),
            "events": [{"run_id": m.run_id, "seq": m.seq} for m in mentions],
            "accesses": self.accesses,
            "created_at": _moment(mentions[0].at),
            "used_at": _moment(self.used_at),
            "expires_at": _moment(self.expires_at),
            "stale": self.is_stale(now),
        }


def score(importance: int, used_at: float, relevance: float, now: float) -> float:
    recency: float = 0.5 ** (max(0, now - used_at) / HALF_LIFE)
    return 0.2 * recency + 0.3 * importance / 10 + 0.5 * relevance


def _moment(seconds: float) -> str | None:
    return None if math.isinf(seconds) else datetime.fromtimestamp(seconds, UTC).isoformat()
