from opentelemetry.sdk.trace import TracerProvider

from steadrun import tool
from steadrun.testing import LocalRuntime, call
from support.runs import scripted, until


def run_ids(collector):
    return {span.attributes["steadrun.run.id"] for span in collector.spans}


def test_a_batch_that_is_refused_for_good_is_dropped_and_holds_up_no_other(collector, caplog):
    collector.refuses = lambda body: b"first-run" in body and 400
    with LocalRuntime() as runtime:
        runtime.run(scripted("ok"), "go", "first-run")
        until(lambda: "spans are dropped" in caplog.text)
        until(lambda: runtime.store.checkpoint("telemetry") >= runtime.store.position())
        runtime.run(scripted("ok"), "go", "second-run")
        until(lambda: collector.named("invoke_agent agent"))
    assert run_ids(collector) == {"second-run"}
    assert b"schemas/1.41.0" in collector.bodies
    assert "gen_ai.usage.cache_write.input_tokens" in collector.named("chat fake")[0].attributes


def test_a_batch_that_is_too_large_is_sent_in_halves(collector):
    collector.refuses = lambda body: body.count(b"steadrun.run.id") > 1 and 413
    with LocalRuntime() as runtime:
        runtime.run(scripted(call("meta_tools"), "ok", tools=["meta_tools"]), "go")
        until(lambda: collector.named("invoke_agent agent"))
    assert len(collector.spans) == 4


def test_a_tools_own_spans_lie_under_its_call(collector):
    tracer, parents = TracerProvider().get_tracer("shop"), []

    def blocking():
        with tracer.start_as_current_span("query") as span:
            parents.append((f"{span.parent.trace_id:032x}", f"{span.parent.span_id:016x}"))

    async def awaiting():
        blocking()

    child = scripted(call("awaiting"), "ok", name="child", tools=[tool(awaiting)])
    steps = call("blocking"), call("child", prompt="go"), "ok"
    with LocalRuntime() as runtime:
        runtime.run(scripted(*steps, tools=[blocking, child.as_tool()]), "go")
        until(lambda: collector.named("invoke_agent agent"))
    calls = [collector.named(f"execute_tool {name}")[0] for name in ("blocking", "awaiting")]
    assert parents == [(span.trace, span.id) for span in calls]


def test_a_score_lies_under_its_run_and_its_note_stays_out(collector):
    with LocalRuntime() as runtime:
        runtime.run(scripted("ok"), "go", "r")
        runtime.score("r", "thumbs", 1, note="Zanzibar")
        (score,) = until(lambda: collector.named("score thumbs"))
    assert score.parent == collector.named("invoke_agent agent")[0].id
    assert score.attributes["gen_ai.evaluation.score.value"] == 1
    assert "Zanzibar" not in str(score)
