"""The command that sends a past run to a trace viewer."""

import logging

from steadrun.cli.options import Json, Run, runtime_for
from steadrun.cli.output import write, write_json
from steadrun.runtime.telemetry import export_trace
from steadrun.wording import counted


def trace(run: Run, as_json: Json = False) -> None:
    """Send a run and its children to the collector at OTEL_EXPORTER_OTLP_ENDPOINT."""
    # Or each retry would print a line of its own.
    logging.getLogger("opentelemetry").addHandler(logging.NullHandler())
    with runtime_for(run) as runtime:
        traced = export_trace(runtime.store, run)
    if as_json:
        write_json(traced)
    else:
        write(f"Sent {counted(traced.spans, 'span')} of trace {traced.trace_id}")
