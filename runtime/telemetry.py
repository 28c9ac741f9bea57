"""Exporting a store's telemetry while a runtime carries runs on."""

from steadrun.events.store import Store


def caller_trace() -> str | None:
    return None


class Telemetry:
    def __init__(self, store: Store) -> None:
        self._store = store

    def start(self) -> None:
        """Called whenever a run is carried on."""

    def close(self) -> None:
        """Export what is left, without waiting long."""
