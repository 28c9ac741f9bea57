import os

import pytest

from steadrun import Agent, FanOut, Policy, Quality, Refused, Safety, SetupError, tool
from steadrun.testing import call
from support.runs import results_seen, scripted


def touch(path: str = "", command: str = "", options: dict | None = None) -> str:
    return "done"


@pytest.mark.parametrize(
    "arguments, allowed",
    [
        ({"path": "docs/a.md"}, True),
        ({"path": "docs/../secret"}, False),
        ({"path": "docs-private/a"}, False),
        ({"path": "docs/link/a"}, False),
        ({"options": {"output_files": ["docs/a", "b"]}}, False),
        ({"command": "DROP   TABLE orders"}, False),
    ],
)
def test_safety_refuses_a_call_and_the_run_goes_on(runtime, arguments, allowed):
    os.mkdir("docs")
    os.symlink("..", "docs/link")
    safety = Safety(paths=["docs"], blocked_commands=[r"drop\s+table"])
    agent = scripted(call("touch", **arguments), "ok", tools=[touch], policies=[safety])
    result = runtime.run(agent, "go")
    assert (result.status, result.usage.tool_calls) == ("success", allowed)
    assert results_seen(agent)[0].startswith(
        "done" if allowed else "Error: a policy refused this call"
    )


def test_a_policy_can_ask_for_approval_and_judges_an_edit_too(runtime):
    agent = scripted(
        call("touch", path="a"),
        "ok",
        tools=[touch],
        policies=[Safety(paths=["."], approval=["tou*"])],
    )
    assert runtime.run(agent, "go", id="r").status == "waiting"
    with pytest.raises(Refused, match="under the policy Safety"):
        runtime.approve("r", agent=scripted("ok", tools=[touch]))
    assert runtime.approve("r", edit={"path": "../b"}).usage.tool_calls == 0


def test_a_rule_on_calls_holds_for_every_child(runtime):
    worker = scripted(call("touch", path="/"), "ok", tools=[touch])
    runtime.run(
        Agent(model="fake", strategy=FanOut(["x"], agent=worker), policies=[Safety(paths=["."])]),
        "go",
    )
    assert "outside the allowed paths" in results_seen(worker)[0]


@pytest.mark.parametrize(
    "sender, status", [("ada", "success"), ("eve", "blocked"), (None, "blocked")]
)
def test_only_allowed_senders_reach_the_model(runtime, sender, status):
    result = runtime.run(
        scripted("Hello.", policies=[Safety(senders=["ada"])]), "go", sender=sender
    )
    assert (result.status, result.usage.model_calls) == (status, status == "success")


def test_quality_only_warns(runtime):
    thin = runtime.run(scripted("See main.py.", policies=[Quality()]), "go")
    assert (thin.status, thin.diagnostics) == ("success", {"quality_warnings": 3})
    assert thin.warnings[1] == "too few file references: 1 of 3"
    lenient = Quality(min_characters=5, min_file_references=1, min_tool_calls=0)
    assert runtime.run(scripted("See main.py.", policies=[lenient]), "go").warnings == []


def test_a_users_policy_is_asked_once_and_replay_never_asks_it(runtime):
    asked = []

    class Thrifty(Policy):
        async def check_run(self, run):
            asked.append(run.rounds)
            return "two calls are enough." if run.usage.tool_calls >= 2 else None

    steps = (call("touch", path=str(n)) for n in range(5))
    result = runtime.run(scripted(*steps, tools=[touch], policies=[Thrifty()]), "go")
    assert (result.status, result.reason, result.error.message) == (
        "blocked",
        "policy",
        "two calls are enough.",
    )
    assert (runtime.replay(result.run_id).diverged, asked) == (None, [0, 1, 2])


def test_a_policy_that_fails_refuses(runtime):
    class Broken(Policy):
        def check_call(self, tool, arguments):
            raise KeyError("rules")

    agent = scripted(call("touch"), "ok", tools=[tool(touch)], policies=[Broken()])
    assert runtime.run(agent, "go").usage.tool_calls == 0
    assert "its check failed (KeyError: 'rules')" in results_seen(agent)[0]


@pytest.mark.parametrize("options", [{"paths": "docs"}, {"blocked_commands": ["("]}])
def test_a_wrong_rule_is_refused_at_once(options):
    with pytest.raises(SetupError):
        Safety(**options)
