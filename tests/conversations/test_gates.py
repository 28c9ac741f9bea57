from steadrun import Budget, Pipeline, Stage, TextDelta, Verdict, tool
from steadrun.events.messages import AssistantMessage
from steadrun.providers.model import Reply
from steadrun.testing import call
from support.runs import scripted

look = tool(lambda: "seen", name="look", effect="read")


def no_secrets(answer):
    return Verdict("retry", "It names a secret.") if "secret" in answer.output else Verdict("pass")


def streamed(handle):
    return [update.text for update in handle if isinstance(update, TextDelta)]


def test_an_answer_is_sent_back_and_only_the_good_one_is_streamed(runtime):
    chatty = Reply(
        AssistantMessage(text="A secret aside.", tool_calls=(call("helper", prompt="Go."),))
    )
    helper = scripted("A child's secret.", name="helper")
    agent = scripted(
        chatty, "The secret is 7.", "I cannot say.", tools=[helper.as_tool()], gate=no_secrets
    )
    handle = runtime.start(agent, "Tell me.", "r", session="s")
    assert streamed(handle) == ["I cannot say."] == streamed(runtime.watch("r"))
    assert "It names a secret." in agent.model.requests[-1].messages.last.text
    assert [it.text for it in runtime.session("s").messages()] == ["Tell me.", "I cannot say."]
    assert runtime.replay("r", agent=agent).diverged is None


def test_it_stops_the_run_when_told_to_or_after_two_tries(runtime):
    stopped = runtime.run(
        scripted("secret", gate=lambda _: Verdict("stop", "No.")), "Go.", session="s"
    )
    assert (stopped.status, stopped.reason, stopped.usage.model_calls) == ("blocked", "gate", 1)
    tried = runtime.run(scripted("secret 7", repeat_last=True, gate=no_secrets), "Go.")
    assert (tried.reason, tried.usage.model_calls, "7" in tried.output) == ("gate", 3, False)
    runtime.run(later := scripted("Hi."), "Next.", session="s")
    assert "never saw it" in str(list(later.model.requests[0].messages))


def test_a_gate_that_fails_passes_nothing(runtime):
    async def broken(answer):
        raise ValueError("no classifier")

    handle = runtime.start(scripted("secret 7", gate=broken), "Go.")
    assert (streamed(handle), handle.result().status) == ([], "error")
    assert "7" not in handle.result().output


def test_summaries_strategies_and_takers_pass_it_too(runtime):
    summed_up = scripted(
        call("look"), "secret 7", tools=[look], budget=Budget(rounds=1), gate=no_secrets
    )
    piped = scripted("secret 7", strategy=Pipeline([Stage("a")]), gate=no_secrets)
    taker = scripted("secret 7", repeat_last=True, name="taker")
    handing = scripted(call("transfer_to_taker"), tools=[taker.as_handoff()], gate=no_secrets)
    for agent, reason in {summed_up: "rounds", piped: "gate", handing: "gate"}.items():
        handle = runtime.start(agent, "Go.")
        assert (streamed(handle), handle.result().reason) == ([], reason)
        assert "7" not in handle.result().output
