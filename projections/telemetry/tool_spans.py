"""Placing the spans that a tool's own code makes under its `execute_tool`."""

import sys
from contextvars import Context
from functools import cache
from typing import Any

from steadrun.events.run import ToolStarted
from steadrun.events.store import Store
from steadrun.projections.state import RunState
from steadrun.projections.telemetry.destinations import has_endpoint, is_wanted, users_provider
from steadrun.projections.telemetry.ids import place_of, span_id


def variables_for(store: Store, state: RunState, started: ToolStarted) -> Context:
    """Return the context variables that a call starts with: none, unless it may make spans."""
    variables = Context()
    if "opentelemetry.trace" not in sys.modules or not is_wanted("TRACES"):
        return variables
    from opentelemetry.context import attach

    from steadrun.projections.telemetry.sdk import context_under

    record = next(
        record
        for record in state.trail
        if isinstance(record.event, ToolStarted) and record.event.call == started.call
    )
    trace, _ = place_of(store, state.setup.first)
    variables.run(
        attach,
        context_under(users_provider("TRACES") or _default_provider(), trace, span_id(record)),
    )
    return variables


@cache
def _default_provider() -> Any:
    """For its sampler, which the OTEL_ variables choose."""
    from opentelemetry.sdk.trace import TracerProvider

    return TracerProvider(shutdown_on_exit=False)


def provide_for_tools() -> Any:
    """In an actor, which lacks the program's provider: send tools' spans where ours go."""
    if "opentelemetry.trace" not in sys.modules or not has_endpoint("TRACES"):
        return None
    if (provider := users_provider("TRACES")) is None:
        from opentelemetry.sdk.trace import TracerProvider
        from opentelemetry.sdk.trace.export import BatchSpanProcessor
        from opentelemetry.trace import set_tracer_provider

        from steadrun.projections.telemetry.exporters import exporter_for, our_resource

        provider = TracerProvider(resource=our_resource(), shutdown_on_exit=False)
        batches = BatchSpanProcessor(exporter_for("TRACES"), schedule_delay_millis=1000)
        provider.add_span_processor(batches)
        set_tracer_provider(provider)
    return provider
