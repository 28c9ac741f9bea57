import json
from collections import Counter

import pytest
from opentelemetry.sdk.trace import TracerProvider

from steadrun import Agent, tool
from steadrun.projections.telemetry.destinations import CONTENT
from steadrun.testing import LocalRuntime, call
from support.runs import scripted, seq_of
from support.vendor import completion, failure

TOKEN = "made-up-token-of-nobody"
CALLER = f"00-{'a' * 32}-{'b' * 16}-01"
ERROR, CLIENT = 2, 3


@tool(effect="read")
def find(order: str) -> str:
    """Find."""
    if order == "bad":
        raise ValueError(f"denied for {TOKEN} \ud835")
    return f"order {order}"


@tool(approval=True)
def refund(cents: int) -> str:
    """Refund."""
    return "refunded"


def boss(order="17"):
    helper = scripted(call("find", order=order), f"Saw {TOKEN}.", name="helper", tools=[find])
    steps = call("find", order=order), call("helper", prompt=TOKEN), f"Done {TOKEN}."
    return scripted(*steps, name="boss", instructions=TOKEN, tools=[find, helper.as_tool()])


def run(agent, prompt="go", **options):
    with LocalRuntime(home=".steadrun") as runtime:
        return runtime.run(agent, prompt, **options)


def test_a_tree_is_one_trace_in_the_genai_conventions(collector):
    run(boss(), id="r", session="s")
    names = {span.id: span.name for span in collector.spans}
    edges = sorted((names.get(span.parent, ""), span.name) for span in collector.spans)
    assert edges == [
        ("", "invoke_agent boss"),
        *[("invoke_agent boss", "chat fake")] * 3,
        ("invoke_agent boss", "execute_tool find"),
        ("invoke_agent boss", "invoke_agent helper"),
        *[("invoke_agent helper", "chat fake")] * 2,
        ("invoke_agent helper", "execute_tool find"),
    ]
    (root,) = collector.named("invoke_agent boss")
    assert (root.parent, root.resource["service.name"]) == ("", "steadrun")
    assert root.attributes["gen_ai.conversation.id"] == "s"
    for span in collector.spans:
        assert span.trace == root.trace
        assert root.raw.start_time_unix_nano <= span.raw.start_time_unix_nano
        assert span.raw.start_time_unix_nano < span.raw.end_time_unix_nano
        assert span.raw.end_time_unix_nano <= root.raw.end_time_unix_nano


def test_a_resumed_run_stays_in_its_trace(collector):
    agent = scripted(call("refund", cents=5), "Done.", name="a", tools=[refund])
    run(agent, id="r")
    assert [span.name for span in collector.spans] == ["chat fake"]
    with LocalRuntime(home=".steadrun") as runtime:
        runtime.approve("r", agent=agent)
    *steps, root = collector.spans
    assert [(span.trace, span.parent) for span in steps] == [(root.trace, root.id)] * 3
    assert {"approval_requested", "call_approved"} <= {event.name for event in root.raw.events}


def test_no_text_leaves_unless_content_is_asked_for(collector, monkeypatch):
    run(boss("bad"), TOKEN)
    failed = collector.named("execute_tool find")
    assert [(one.raw.status.code, one.raw.status.message) for one in failed] == [(ERROR, "")] * 2
    assert all(span.attributes["error.type"] for span in failed)
    assert collector.metrics and TOKEN.encode() not in collector.bodies
    monkeypatch.setenv(CONTENT, "true")
    run(boss("bad"), "x" * 100_000)
    failed = collector.named("execute_tool find")[-1]
    assert TOKEN in failed.raw.status.message
    assert json.loads(failed.attributes["gen_ai.tool.call.arguments"]) == {"order": "bad"}
    root = collector.named("invoke_agent boss")[-1].attributes
    assert json.loads(root["gen_ai.output.messages"])[0]["parts"][0]["content"] == f"Done {TOKEN}."
    assert len(json.loads(root["gen_ai.input.messages"])[0]["parts"][0]["content"]) < 9000


def test_a_run_joins_the_callers_span_or_else_the_variables(collector, monkeypatch):
    monkeypatch.setenv("TRACEPARENT", CALLER)
    with TracerProvider().get_tracer("app").start_as_current_span("request") as request:
        run(boss())
    run(boss())
    monkeypatch.setenv("TRACEPARENT", "nonsense")
    run(boss())
    inside, inherited, alone = collector.named("invoke_agent boss")
    outer = request.get_span_context()
    assert (int(inside.trace, 16), int(inside.parent, 16)) == (outer.trace_id, outer.span_id)
    assert (inherited.trace, inherited.parent, alone.parent) == ("a" * 32, "b" * 16, "")
    helpers = collector.named("invoke_agent helper")
    assert [span.trace for span in helpers] == [inside.trace, inherited.trace, alone.trace]


def test_sampling_keeps_or_drops_a_tree_whole(collector, monkeypatch):
    run(boss(), traceparent=CALLER[:-1] + "0")
    monkeypatch.setenv("OTEL_TRACES_SAMPLER", "parentbased_traceidratio")
    monkeypatch.setenv("OTEL_TRACES_SAMPLER_ARG", "0")
    run(boss())
    assert collector.spans == []
    run(boss(), traceparent=CALLER)
    assert len(collector.spans) == 9


def test_a_fork_is_a_new_trace_without_what_it_inherited(collector):
    agent = scripted(call("find", order="1"), "Done.", name="a", tools=[find])
    run(agent, id="r", traceparent=CALLER)
    collector.spans.clear()
    with LocalRuntime(home=".steadrun") as runtime:
        runtime.fork("r", at=seq_of(runtime, "r", "tool_returned"), agent=agent)
    chat, root = collector.spans
    assert (chat.parent, root.parent, root.attributes["steadrun.forked_from"]) == (root.id, "", "r")
    assert root.trace != "a" * 32


def test_metrics_and_spans_agree_with_the_result(collector, vendor, monkeypatch):
    monkeypatch.setenv("OTEL_SERVICE_NAME", "shop")
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_HEADERS", "x-team=blue")
    vendor.answers(completion(calls=[("a", "refund", '{"cents": 5}')]))
    usage = run(Agent(model="openai-chat:gpt-4o", tools=[refund])).usage
    (chat,) = collector.named("chat gpt-4o")
    assert (chat.raw.kind, chat.attributes["gen_ai.provider.name"]) == (CLIENT, "openai")
    assert (chat.resource["service.name"], collector.headers[0]["x-team"]) == ("shop", "blue")
    (tokens,) = collector.points("gen_ai.client.token.usage", type="input", model="gpt-4o")
    assert tokens.sum == chat.attributes["gen_ai.usage.input_tokens"] == usage.input_tokens > 0
    (cost,) = collector.points("steadrun.model.cost")
    assert cost.as_double == pytest.approx(usage.cost_usd) and usage.cost_usd > 0
    for name in ("gen_ai.client.operation", "steadrun.model.queue", "steadrun.run.queue"):
        assert [point.count for point in collector.points(f"{name}.duration")] == [1]
    assert [point.as_int for point in collector.points("steadrun.runs", status="waiting")] == [1]


def test_retries_and_the_breaker_are_counted(collector, vendor):
    vendor.answers(*[failure(500, TOKEN)] * 40)
    with LocalRuntime() as runtime:
        noted = Counter()
        while not noted["breaker_openings"]:
            noted.update(runtime.run(Agent(model="openai-chat:m"), "go").diagnostics)
    for kind in ("model_retries", "breaker_openings"):
        (point,) = collector.points("steadrun.model.incidents", incident=kind)
        assert point.as_int == noted[kind]
    assert {span.raw.status.code for span in collector.spans} == {ERROR}
    assert TOKEN.encode() not in collector.bodies
