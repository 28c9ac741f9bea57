import time

import pytest

from steadrun import Agent, Budget, Pipeline, Stage, Verdict, tool
from support.runs import scripted


def ping() -> str:
    return "pong"


def pipeline(*actions, **stage):
    """Two stages, with a gate between them that gives these verdicts in turn."""
    verdicts = [Verdict(action, "too thin", {"kept": 1}) for action in actions]
    analyst = scripted("Analysis.", tools=[ping, tool(ping, name="memory_note_finding")])
    writer = scripted("Report.")
    stages = [
        Stage("analyse", "Analyse it.", agent=analyst, gate=lambda _: verdicts.pop(0), **stage),
        Stage("write", "Write it up.", agent=writer),
    ]
    return (
        Agent(model="fake", strategy=Pipeline(stages)),
        analyst.model.requests,
        writer.model.requests,
    )


def test_each_stage_starts_afresh_with_the_last_ones_result(runtime):
    stages = [Stage("a", "First.", tools=[ping]), Stage("b", "Second.", instructions="Be brief.")]
    agent = scripted(lambda request: f"saw {len(request.messages)}", strategy=Pipeline(stages))
    assert runtime.run(agent, "The task.").output == "saw 1"
    first, second = agent.model.requests
    assert second.messages.last.text == "The task.\n\nResult of the stage 'a':\nsaw 1\n\nSecond."
    assert (len(first.preamble.tools), second.preamble.tools, second.preamble.instructions) == (
        1,
        (),
        "Be brief.",
    )


def test_pass_forwards_the_artifact(runtime):
    agent, _, writing = pipeline("pass")
    assert runtime.run(agent, "go").output == "Report."
    assert '{"kept": 1}' in writing[0].messages.last.text


@pytest.mark.parametrize(
    "remedy, messages, tools", [("retry", 1, 2), ("record_repair", 3, 1), ("summary_rewrite", 3, 0)]
)
def test_a_remedy_runs_with_the_reason_and_its_own_means(runtime, remedy, messages, tools):
    agent, analysing, _ = pipeline(remedy, "pass")
    result = runtime.run(agent, "go")
    again = analysing[1]
    assert (result.output, result.diagnostics) == ("Report.", {"gate_failures": 1})
    assert (len(again.messages), len(again.preamble.tools)) == (messages, tools)
    assert "too thin" in again.messages.last.text
    assert runtime.replay(result.run_id).diverged is None


@pytest.mark.parametrize(
    "actions",
    [
        ["degrade"],
        ["retry", "retry"],
        ["record_repair", "retry"],
        ["summary_rewrite", "summary_rewrite", "summary_rewrite"],
    ],
)
def test_when_remedies_run_out_the_pipeline_is_abandoned_with_what_it_earned(runtime, actions):
    agent, analysing, writing = pipeline(*actions)
    result = runtime.run(agent, "go")
    assert (result.status, result.reason, len(analysing), writing) == (
        "blocked",
        "abandoned",
        len(actions),
        [],
    )
    assert result.error.message == f"stage 'analyse' was abandoned ({actions[-1]}): too thin"
    assert "Analysis." in result.output


def test_a_stage_that_nearly_spent_its_tokens_is_not_retried(runtime):
    analyst = scripted("x" * 3800, budget=Budget(tokens=1000))
    stages = [Stage("analyse", agent=analyst, gate=lambda _: Verdict("retry", "thin"))]
    result = runtime.run(Agent(model="fake", strategy=Pipeline(stages)), "go")
    assert (result.reason, len(result.children)) == ("abandoned", 1)


def test_a_stage_that_times_out_idle_is_retried_once_on_its_retry_budget(runtime):
    def slow(request):
        time.sleep(0.15)
        return ""

    slow_stage = Stage(
        "think", agent=scripted(slow, "Thought."), budget=Budget(seconds=0.1), retry_budget=Budget()
    )
    result = runtime.run(Agent(model="fake", strategy=Pipeline([slow_stage])), "go")
    assert [child.status for child in result.children] == ["timeout", "success"]


async def raising(result):
    raise RuntimeError(f"cannot judge {result.stage}")


@pytest.mark.parametrize(
    "gate, told", [(raising, "cannot judge a"), (lambda _: True, "not a Verdict")]
)
def test_a_broken_gate_ends_the_run_and_says_so(runtime, gate, told):
    result = runtime.run(Agent(model="fake", strategy=Pipeline([Stage("a", gate=gate)])), "go")
    assert (result.status, told in result.output) == ("error", True)
