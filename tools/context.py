"""What a tool may know about the call that it serves."""

import threading
from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True, kw_only=True)
class ToolContext:
    """A parameter of this type is filled in by steadrun and hidden from the model."""

    run_id: str
    call_id: str
    idempotency_key: str
    """The same for every attempt at this call, and for no other call."""
    stop: threading.Event = field(default_factory=threading.Event)
    """Set once the run has given up on the call. A long blocking tool should check it."""
    resources: Any = None
    """What the agent's `resources` factory built in this actor."""
