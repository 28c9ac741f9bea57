"""What a tool may know about the call that it serves."""

import threading
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from steadrun.events.files import File
from steadrun.events.profile import Profile
from steadrun.events.scrub import Scrubber
from steadrun.events.store import Store
from steadrun.projections.past import Past
from steadrun.projections.quota import Quota
from steadrun.projections.state import RunState
from steadrun.tenancy import DEFAULT_TENANT
from steadrun.values import storable

MAX_PROGRESS_BYTES = 16_000


@dataclass(frozen=True, kw_only=True)
class ToolContext:
    """A parameter of this type is filled in by steadrun and hidden from the model."""

    run_id: str
    call_id: str
    idempotency_key: str
    """The same for every attempt at this call, the model's repeat of an uncertain one included."""
    attempt: int = 1
    """Counts from 1. A system that refuses an earlier attempt after a later one is fenced."""
    stop: threading.Event = field(default_factory=threading.Event)
    """Set once the run has given up on the call. A long blocking tool should check it."""
    resources: Any = None
    """What the agent's `resources` factory built in this actor."""
    attachments: tuple[File, ...] = ()
    """Those that came with the run's prompt."""
    variables: Any = field(default_factory=dict)
    """The run's, as the agent's type."""
    tenant: str = DEFAULT_TENANT
    sender: str | None = None
    session: str | None = None
    """In a child, its root's."""
    tags: Mapping[str, str] = field(default_factory=dict)
    _past: Past = field(default_factory=Past, repr=False)
    _quota: Quota = field(default_factory=Quota, repr=False)
    _profile: Profile | None = field(default=None, repr=False)
    _run: RunState | None = field(default=None, repr=False)
    _store: Store | None = field(default=None, repr=False)
    _on_progress: Callable[[Any], object] | None = field(default=None, repr=False)
    _approved: bool = field(default=False, repr=False)
    """Whether a person approved this very call. Private fields serve the built-in tools."""

    def progress(self, data: object) -> None:
        """Tell whoever watches the run how far the call has come. No model sees it."""
        if self._on_progress:
            self._on_progress(storable(data, "the progress", MAX_PROGRESS_BYTES))

    @property
    def _scrub(self) -> Scrubber:
        return self._store.scrub if self._store else Scrubber()
