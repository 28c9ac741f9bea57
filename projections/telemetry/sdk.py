"""Handing spans and measures to OpenTelemetry: to the program's providers, or else to our own."""

import logging
from collections.abc import Callable, Iterable, Sequence
from copy import copy
from datetime import datetime
from functools import cache
from importlib.metadata import version
from typing import cast

from opentelemetry.context import Context
from opentelemetry.metrics import CallbackOptions, Meter, Observation
from opentelemetry.sdk.metrics import MeterProvider
from opentelemetry.sdk.metrics.export import PeriodicExportingMetricReader
from opentelemetry.sdk.trace import ReadableSpan, Tracer, TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor, SpanExporter, SpanExportResult
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from opentelemetry.sdk.trace.id_generator import IdGenerator
from opentelemetry.sdk.trace.sampling import Decision
from opentelemetry.trace import (
    NonRecordingSpan,
    SpanContext,
    SpanKind,
    StatusCode,
    TraceFlags,
    set_span_in_context,
)

from steadrun.errors import StoreError
from steadrun.events.store import Store
from steadrun.projections import index
from steadrun.projections.telemetry.destinations import users_provider
from steadrun.projections.telemetry.exporters import LastFailure, exporter_for, our_resource
from steadrun.projections.telemetry.following import Undelivered
from steadrun.projections.telemetry.ids import Trace
from steadrun.projections.telemetry.measures import Measure, Metric
from steadrun.projections.telemetry.spans import Attributes, Span

SCOPE = "steadrun"
CONVENTIONS = "https://opentelemetry.io/schemas/1.41.0"

# About the spans themselves. A wrong address or key would refuse any, and is mended by a person.
_TOO_LARGE = (413, "RequestPayloadTooLargeError")
_REFUSED = (400, 415, 422, "INVALID_ARGUMENT", *_TOO_LARGE)

log = logging.getLogger(__name__)


class _GivenIds(IdGenerator):
    def __init__(self, span: Span) -> None:
        self._span = span

    def generate_span_id(self) -> int:
        return self._span.id

    def generate_trace_id(self) -> int:
        return self._span.trace.id


class Traces:
    def __init__(self) -> None:
        self._exporter: SpanExporter | None = None
        self._finished = InMemorySpanExporter()
        self._provider: TracerProvider = users_provider("TRACES")
        if self._provider is None:
            # Not a batch processor, which would not say whether the spans arrived.
            self._exporter = exporter_for("TRACES")
            self._failure = LastFailure(self._exporter)
            self._provider = TracerProvider(resource=our_resource(), shutdown_on_exit=False)
            self._provider.add_span_processor(SimpleSpanProcessor(self._finished))
        # A copy, since its source of ids is replaced for each span.
        self._tracer = cast(
            Tracer, copy(self._provider.get_tracer(SCOPE, version("steadrun"), CONVENTIONS))
        )

    def send(self, spans: Iterable[Span]) -> int:
        """Return how many the collector refused for good."""
        for span in spans:
            self._play(span)
        finished = self._finished.get_finished_spans()
        self._finished.clear()
        if self._exporter is None:
            self._provider.force_flush()
        return self._export(self._exporter, finished) if self._exporter and finished else 0

    def _export(self, exporter: SpanExporter, spans: Sequence[ReadableSpan]) -> int:
        if exporter.export(spans) == SpanExportResult.SUCCESS:
            return 0
        if (status := self._failure.status) not in _REFUSED:
            raise Undelivered
        if status in _TOO_LARGE and (half := len(spans) // 2):
            return self._export(exporter, spans[:half]) + self._export(exporter, spans[half:])
        log.warning("%d spans are dropped, as the collector refused them: %s", len(spans), status)
        return len(spans)

    def close(self) -> None:
        if self._exporter:
            self._exporter.shutdown()

    def _play(self, span: Span) -> None:
        self._tracer.id_generator = _GivenIds(span)
        played = self._tracer.start_span(
            f"{span.operation} {span.subject}",
            context_under(self._provider, span.trace, span.parent),
            SpanKind.CLIENT if span.operation == "chat" else SpanKind.INTERNAL,
            span.attributes,
            start_time=_nanoseconds(span.start),
        )
        for moment in span.moments:
            played.add_event(moment.name, moment.attributes, _nanoseconds(moment.at))
        if span.error:
            played.set_attribute("error.type", span.error)
            played.set_status(StatusCode.ERROR, span.message)
        # The two ends may be on the clocks of different machines.
        played.end(_nanoseconds(max(span.start, span.end)))


def context_under(provider: TracerProvider, trace: Trace, parent: int | None) -> Context:
    caller = _inside(trace.id, trace.caller, trace.sampled, is_remote=True)
    if parent == trace.caller:
        return caller
    # The root ends last, so ask the sampler now what it will say of it.
    verdict = provider.sampler.should_sample(caller, trace.id, "invoke_agent")
    sampled = verdict.decision is Decision.RECORD_AND_SAMPLE
    return _inside(trace.id, parent, sampled, is_remote=False)


def _inside(trace: int, span: int | None, sampled: bool, is_remote: bool) -> Context:
    if span is None:
        return Context()
    parent = NonRecordingSpan(SpanContext(trace, span, is_remote, TraceFlags(sampled)))
    return set_span_in_context(parent, Context())


def _nanoseconds(moment: datetime) -> int:
    return round(moment.timestamp() * 1e6) * 1000


class Metrics:
    def __init__(self, store: Store) -> None:
        self._store, self._own = store, None
        if (provider := users_provider("METRICS")) is None:
            reader = PeriodicExportingMetricReader(exporter_for("METRICS"))
            provider = self._own = MeterProvider([reader], our_resource(), shutdown_on_exit=False)
        self._meter: Meter = provider.get_meter(SCOPE, version("steadrun"), CONVENTIONS)
        self._instrument = cache(self._new_instrument)
        _open_stores.append(store)
        self._meter.create_observable_gauge(
            "steadrun.runs", [_unfinished_runs], "{run}", "Unfinished runs in the store, by status"
        )

    def record(self, measures: Iterable[Measure]) -> None:
        for measure in measures:
            self._instrument(measure.metric)(measure.value, measure.labels)

    def flush(self) -> None:
        """Export for the last time. A program's own provider is left to the program."""
        if self._own:
            self._own.shutdown()

    def leave_store(self) -> None:
        _open_stores.remove(self._store)

    def _new_instrument(self, metric: Metric) -> Callable[[float, Attributes], None]:
        about = metric.name, metric.unit, metric.description
        if (buckets := metric.buckets) is None:
            return self._meter.create_counter(*about).add
        return self._meter.create_histogram(
            *about, explicit_bucket_boundaries_advisory=buckets
        ).record


_open_stores: list[Store] = []
"""A program's provider outlives our runtimes, and keeps only the first gauge of a name."""


def _unfinished_runs(_: CallbackOptions) -> list[Observation]:
    # The newest of equal stores, since an older one is likelier to be closing.
    stores = {store.address.location: store for store in _open_stores}.values()
    try:
        counts = [index.count_unfinished(store) for store in stores]
    except StoreError:
        return []
    return [
        Observation(sum(one[status] for one in counts), {"steadrun.status": status})
        for status in (index.UNFINISHED if counts else ())
    ]
