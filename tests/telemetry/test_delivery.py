"""Each span arrives once, whatever happens to processes and to the collector."""

import json
import sys
from concurrent.futures import ThreadPoolExecutor

import grpc
import pytest
from opentelemetry.proto.collector.trace.v1 import trace_service_pb2, trace_service_pb2_grpc

from steadrun import tool
from steadrun.cli.main import exit_code
from steadrun.runtime import telemetry
from steadrun.runtime.erasing import erase_run
from steadrun.testing import LocalRuntime, call
from support.postgres import shared_server
from support.runs import scripted, until
from support.shell import python, spawn, write

ENDPOINT = "OTEL_EXPORTER_OTLP_ENDPOINT"


def run(run_id):
    with LocalRuntime(home=".steadrun") as runtime:
        return runtime.run(scripted("Hi.", name=run_id), "go", id=run_id)


def names(collector):
    return [span.name for span in collector.spans]


def test_what_a_killed_process_had_not_sent_is_sent_by_the_next(collector):
    script = """
        import time
        from steadrun import Agent, tool
        from steadrun.testing import LocalRuntime, ScriptedModel, call

        @tool(effect="read")
        def look() -> str:
            "Look."
            time.sleep(60)

        agent = Agent(name="a", model=ScriptedModel(call("look"), "Done."), tools=[look])
        LocalRuntime(home=".steadrun").run(agent, "go", id="r")
    """

    @tool(effect="read")
    def look() -> str:
        """Look."""
        return "seen"

    collector.hangs = True
    with spawn(write("doomed.py", script), program=[sys.executable]) as doomed:
        collector.asked.wait(30)
        doomed.kill()
    collector.hangs = False
    with LocalRuntime(home=".steadrun") as runtime:
        runtime.resume("r", agent=scripted(call("look"), "Done.", name="a", tools=[look]))
    *steps, root = collector.spans
    assert [(span.name, span.attributes.get("error.type")) for span in steps] == [
        ("chat fake", None),
        ("execute_tool look", "interrupted"),
        ("execute_tool look", None),
        ("chat fake", None),
    ]
    assert {(span.trace, span.parent) for span in steps} == {(root.trace, root.id)}
    assert [point.as_int for point in collector.points("steadrun.run.takeovers")] == [1]


@pytest.mark.parametrize("kind", ["sqlite", "postgresql"])
def test_runtimes_that_share_a_store_send_nothing_twice(collector, kind):
    store = "store.sqlite" if kind == "sqlite" else shared_server().new_database()

    def work(_):
        with LocalRuntime(store=store) as runtime:
            for _ in range(5):
                runtime.run(scripted("Hi."), "go")
            until(lambda: len(collector.spans) >= 30)

    with ThreadPoolExecutor(3) as pool:
        list(pool.map(work, range(3)))
    assert len(collector.spans) == len({span.id for span in collector.spans}) == 30
    assert sum(point.count for point in collector.points("steadrun.run.duration")) == 15


def test_neither_old_history_nor_a_rebuild_is_exported(collector, monkeypatch):
    with monkeypatch.context() as off:
        off.delenv(ENDPOINT)
        run("old")
    run("new")
    assert exit_code(["rebuild"]) == 0
    run("newer")
    assert names(collector) == ["chat fake", "invoke_agent new", "chat fake", "invoke_agent newer"]


@pytest.mark.parametrize("fault", [("hangs", True), ("status", 401)])
def test_a_failing_collector_holds_nothing_up_and_loses_nothing(collector, monkeypatch, fault):
    with monkeypatch.context() as failing:
        failing.setattr(telemetry, "CLOSE_SECONDS", 0.2)
        failing.setattr(collector, *fault)
        assert [run(name).status for name in ("first", "erased")] == ["success"] * 2
        assert collector.asked.wait(30) and not collector.spans
    with LocalRuntime(home=".steadrun") as runtime:
        erase_run(runtime.store, "erased")
    run("last")
    assert names(collector) == ["chat fake", "invoke_agent first", "chat fake", "invoke_agent last"]


def test_trace_sends_a_past_run_with_the_same_ids(collector, capsys, monkeypatch):
    run("r")
    live = [span.raw for span in collector.spans]
    assert exit_code(["trace", "r", "--json"]) == 0
    assert json.loads(capsys.readouterr().out) == {"trace_id": live[0].trace_id.hex(), "spans": 2}
    assert [span.raw for span in collector.spans] == live * 2
    collector.status = 401
    assert exit_code(["trace", "r"]) == exit_code(["trace", "absent"]) == 2
    monkeypatch.delenv(ENDPOINT)
    assert exit_code(["trace", "r"]) == 2
    refused, absent, nowhere = capsys.readouterr().err.splitlines()
    assert "did not take" in refused and "no run" in absent and f"set {ENDPOINT}" in nowhere


@pytest.mark.parametrize(
    "variables, traces, metrics",
    [
        ({"OTEL_SDK_DISABLED": "true"}, False, False),
        ({"OTEL_METRICS_EXPORTER": "none"}, True, False),
        ({"OTEL_TRACES_EXPORTER": "none"}, False, True),
        ({"OTEL_EXPORTER_OTLP_PROTOCOL": "smoke"}, False, False),
    ],
)
def test_the_standard_switches_hold(collector, monkeypatch, variables, traces, metrics):
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    assert run("r").status == "success"
    assert (bool(collector.spans), bool(collector.metrics)) == (traces, metrics)


def test_traces_alone_can_go_over_grpc(collector, monkeypatch):
    class Service(trace_service_pb2_grpc.TraceServiceServicer):
        def Export(self, request, _):
            collector.take_spans(request)
            return trace_service_pb2.ExportTraceServiceResponse()

    server = grpc.server(ThreadPoolExecutor(1))
    trace_service_pb2_grpc.add_TraceServiceServicer_to_server(Service(), server)
    port = server.add_insecure_port("127.0.0.1:0")
    server.start()
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT", f"http://127.0.0.1:{port}")
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_TRACES_PROTOCOL", "grpc")
    run("r")
    server.stop(0).wait()
    assert names(collector) == ["chat fake", "invoke_agent r"]


def test_nothing_is_imported_until_the_program_has_providers_of_its_own():
    script = """
        import sys
        from steadrun import Agent
        from steadrun.testing import LocalRuntime, ScriptedModel

        def run():
            with LocalRuntime() as runtime:
                runtime.run(Agent(name="a", model=ScriptedModel("Hi.")), "go")

        run()
        print([name for name in sys.modules if name.startswith("opentelemetry")])

        from opentelemetry import metrics, trace
        from opentelemetry.sdk.metrics import MeterProvider
        from opentelemetry.sdk.metrics.export import InMemoryMetricReader
        from opentelemetry.sdk.trace import TracerProvider
        from opentelemetry.sdk.trace.export import BatchSpanProcessor
        from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

        trace.set_tracer_provider(provider := TracerProvider())
        provider.add_span_processor(BatchSpanProcessor(spans := InMemorySpanExporter()))
        metrics.set_meter_provider(MeterProvider([reader := InMemoryMetricReader()]))
        run()
        print([span.name for span in spans.get_finished_spans()])
        print("steadrun.run.duration" in reader.get_metrics_data().to_json())
    """
    outcome = python(write("app.py", script))
    assert (outcome.out, outcome.err) == ("[]\n['chat fake', 'invoke_agent a']\nTrue\n", "")
