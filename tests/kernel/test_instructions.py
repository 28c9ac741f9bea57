"""What a user told the agent survives every compression."""

import pytest

from steadrun import Budget, tool
from steadrun.testing import call
from support.runs import assert_paired, events_of, scripted

RULE = "Hard rule: do not touch billing.py."
FILLER = "This is what the report says about it. "


@tool(effect="read")
def read(page: int) -> str:
    return f"{page} " + "word " * 600


@tool(approval=True)
def drop() -> str:
    return "dropped"


def last_request(runtime, *first_steps, **options):
    def go_on(request):
        if request.preamble.instructions.startswith("Sum up"):
            return "It read."
        return call("read", page=request.turn) if request.turn < 30 else "Done."

    agent = scripted(
        *first_steps,
        go_on,
        repeat_last=True,
        tools=[read, drop],
        context_tokens=3000,
        budget=Budget(rounds=40),
        **options,
    )
    result = runtime.run(agent, "Go ahead.", "r", session="s")
    if result.pending:
        result = runtime.reject("r", reason="The orders table stays as it is.")
    assert (result.status, runtime.replay("r").diverged) == ("success", None)
    stages = [event.stage for event in events_of(runtime, "r", "context_compressed")]
    assert stages.count("fold") + stages.count("summary") >= 2
    assert_paired(messages := list(agent.model.requests[-1].messages))
    return "\n".join(message.text for message in messages)


def say(runtime, *prompts):
    for prompt in prompts:
        agent = scripted("Understood.", context_tokens=3000)
        assert runtime.run(agent, prompt, session="s").status == "success"


@pytest.mark.parametrize("summarize", [False, True])
@pytest.mark.parametrize("rule", [RULE, "Use tabs.", "billing.py 파일은 수정하지 마세요."])
def test_a_rule_outlasts_every_fold_and_much_talk(runtime, rule, summarize):
    say(runtime, "Hello.", rule, *(f"{n}: {FILLER * 10}" for n in range(20)))
    assert rule in last_request(runtime, summarize=summarize)


@pytest.mark.parametrize("earlier", [[], ["Hello."]])
def test_a_rule_in_the_middle_of_a_long_message_outlasts_a_squeeze(runtime, earlier):
    say(runtime, *earlier, f"{FILLER * 120}{RULE} {FILLER * 120}")
    assert RULE in last_request(runtime)


def test_the_reason_for_a_rejection_is_kept(runtime):
    assert "The orders table stays as it is." in last_request(runtime, call("drop"))
