"""What each node of a run's flow did, and when, projected from the log."""

from collections.abc import Sequence
from datetime import datetime
from typing import Literal

from pydantic import JsonValue

from steadrun.events.base import Record, Value
from steadrun.events.strategies import FlowSpec
from steadrun.kernel.strategies.flow_survey import survey
from steadrun.kernel.strategies.flow_values import inputs_in
from steadrun.projections.state import begin, evolve


class Packet(Value):
    value: JsonValue
    ts: datetime


class NodeReport(Value):
    status: Literal["not_run", "running", "success", "error", "stopped", "skipped"] = "not_run"
    started: datetime | None = None
    seconds: float | None = None
    packet: Packet | None = None
    error: str | None = None


class FlowReport(Value):
    order: list[str]
    """The nodes that finished, as they did."""
    nodes: dict[str, NodeReport]


def report_of(records: Sequence[Record], flow: FlowSpec, trial: str = "") -> FlowReport:
    """For a flow that a design tried, `trial` is its key and the records begin with the run."""
    state = begin(records[0])
    inputs = {} if trial else inputs_in(state.setup.started.prompt, flow)
    started: dict[str, datetime] = {}
    ended: dict[str, NodeReport] = {}
    for record in records[1:]:
        state = evolve(state, record)
        found = survey(state, flow, inputs, trial)
        for name in (*found.outputs, *found.failures, *found.running):
            began = started.setdefault(name, record.at)
            if name in ended or name in found.running:
                continue
            failure = found.failures.get(name)
            ended[name] = NodeReport(
                status="error" if failure else "success",
                started=began,
                seconds=(record.at - began).total_seconds(),
                packet=None if failure else Packet(value=found.outputs[name], ts=record.at),
                error=failure.message if failure else None,
            )
    begun = {
        name: NodeReport(status="stopped" if state.ending else "running", started=at)
        for name, at in started.items()
    }
    skipped = {
        name: NodeReport(status="skipped") for name in survey(state, flow, inputs, trial).skipped
    }
    nodes = {node.id: NodeReport() for node in flow.nodes} | skipped | begun | ended
    return FlowReport(order=list(ended), nodes=nodes)
