"""Exporting a store's telemetry while a runtime carries runs on.

OpenTelemetry is imported only once there is somewhere to send it.
"""

import logging
import os
import sys
import threading
import time
from contextlib import closing

from steadrun.errors import SetupError, SteadrunError, StoreBusy, explain
from steadrun.events.base import Value
from steadrun.events.store import Store
from steadrun.projections.runs import read_run
from steadrun.projections.telemetry.destinations import is_wanted, wants_content
from steadrun.projections.telemetry.following import Exporter, Undelivered
from steadrun.projections.telemetry.ids import parse_traceparent, place_of
from steadrun.projections.telemetry.measures import Measure
from steadrun.projections.telemetry.reading import Reader
from steadrun.projections.telemetry.spans import Span

EXPORT_SECONDS = 1.0
LONGEST_PAUSE_SECONDS = 60
CLOSE_SECONDS = 1.5
SPANS_PER_REQUEST = 100

log = logging.getLogger(__name__)


def caller_trace() -> str | None:
    """Return the current span, or else the TRACEPARENT variable, as W3C Trace Context."""
    if api := sys.modules.get("opentelemetry.trace"):
        span = api.get_current_span().get_span_context()
        if span.is_valid:
            return f"00-{span.trace_id:032x}-{span.span_id:016x}-{span.trace_flags:02x}"
    inherited = os.environ.get("TRACEPARENT", "").strip()
    return inherited if parse_traceparent(inherited) else None


class Telemetry:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._starting = threading.Lock()
        self._export: _Export | None = None
        self._given_up = False

    def start(self) -> None:
        """Called whenever a run is carried on."""
        with self._starting:
            if self._export or self._given_up or not (is_wanted("TRACES") or is_wanted("METRICS")):
                return
            try:
                self._export = _Export(self._store)
            except Exception as error:  # The run is on record by now, and matters more.
                self._given_up = not isinstance(error, StoreBusy)
                log.warning("telemetry is off: %s", explain(error))

    def close(self) -> None:
        """Export what is left, without waiting long."""
        export, self._export, self._given_up = self._export, None, True
        if export:
            export.close()


class _Export:
    """A thread that follows the log. No run ever waits for it."""

    def __init__(self, store: Store) -> None:
        from steadrun.projections.telemetry.sdk import Metrics, Traces

        self._traces = Traces() if is_wanted("TRACES") else None
        self._exporter = Exporter(store, self, wants_content())
        self._metrics = Metrics(store) if is_wanted("METRICS") else None
        self._closing = threading.Event()
        self._failures, self._abandoned = 0, False
        self._thread = threading.Thread(target=self._follow, name="steadrun-telemetry", daemon=True)
        self._thread.start()

    def send(self, spans: list[Span]) -> None:
        if self._traces and spans:
            self._traces.send(spans)

    def record(self, measures: list[Measure]) -> None:
        if self._metrics:
            self._metrics.record(measures)

    def close(self) -> None:
        self._closing.set()
        self._thread.join(CLOSE_SECONDS)
        self._abandoned = True
        self._exporter.close()
        if self._traces:
            self._traces.close()  # Ends its retries.
        if self._metrics:
            self._metrics.leave_store()

    def _follow(self) -> None:
        pause = EXPORT_SECONDS
        while not self._closing.wait(pause):
            self._catch_up()
            pause = min(2 * pause, LONGEST_PAUSE_SECONDS) if self._failures else EXPORT_SECONDS
        # Whoever has the turn may have looked at the log before our last events.
        give_up_at = time.monotonic() + CLOSE_SECONDS / 2
        while not self._abandoned and not self._catch_up() and time.monotonic() < give_up_at:
            time.sleep(0.02)
        if self._metrics:
            self._metrics.flush()

    def _catch_up(self) -> bool:
        """Return False if it is worth trying again at once."""
        try:
            done = self._exporter.catch_up()
        except Exception as error:
            self._failures += 1
            if self._failures == 1 and not self._closing.is_set():
                cause = "the collector failed" if isinstance(error, Undelivered) else explain(error)
                log.warning("telemetry waits in the store, to be sent later: %s", cause)
            return True
        self._failures = 0
        return done


class Traced(Value):
    trace_id: str
    spans: int


def export_trace(store: Store, run_id: str) -> Traced:
    """Send the spans of a run and its children again, or for the first time. Adds no metrics."""
    spans = list(Reader(store, wants_content()).tree(run_id))
    if not is_wanted("TRACES"):
        raise SetupError("there is nowhere to send the trace: set OTEL_EXPORTER_OTLP_ENDPOINT")
    from steadrun.projections.telemetry.sdk import Traces

    with closing(Traces()) as traces:
        try:
            for start in range(0, len(spans), SPANS_PER_REQUEST):
                if traces.send(spans[start : start + SPANS_PER_REQUEST]):
                    raise SteadrunError("the collector refused the trace as invalid or too large")
        except Undelivered:
            raise SteadrunError(
                "the collector did not take the trace: check OTEL_EXPORTER_OTLP_ENDPOINT"
            ) from None
    trace, _ = place_of(store, read_run(store, run_id)[0])
    return Traced(trace_id=f"{trace.id:032x}", spans=len(spans))
