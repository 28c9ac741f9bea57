"""One vocabulary for everything that goes wrong inside a run."""

from typing import Literal

from steadrun.events.base import Value

FailureKind = Literal[
    "invalid-input",
    "not-found",
    "permission-denied",
    "needs-confirmation",
    "capability-mismatch",
    "context-overflow",
    "unavailable",
    "timeout",
    "cancelled",
    "partial",
    "provider-error",
    "host-failure",
    "internal-error",
]


class Failure(Value):
    """A failure as people see it: no credentials, stacks or raw vendor payloads."""

    kind: FailureKind
    message: str

    @property
    def retryable(self) -> bool:
        """Whether the same request may succeed later. A vendor's passing fault is `unavailable`."""
        return self.kind in ("timeout", "unavailable")
