"""An application's data reaches instructions, tools and policies, in any process."""

from dataclasses import dataclass
from uuid import UUID, uuid4

import pytest
from pydantic import BaseModel, Field, SecretStr

from steadrun import Agent, FanOut, Policy, Refused, Run, SetupError, ToolContext, tool, workflow
from steadrun.testing import LocalRuntime, call
from support.runs import results_seen, scripted
from support.shell import write


class Customer(BaseModel):
    name: str
    limit: int = 100
    visit: UUID = Field(default_factory=uuid4)


def greeting(customer):
    return f"You serve {customer.name}."


@tool(effect="read")
def whose(context: ToolContext) -> list:
    seen = [context.variables.name, context.sender, context.session, dict(context.tags)]
    context.variables.name = "changed"
    return seen


def test_they_reach_instructions_and_tools_and_the_model_sees_nothing_else(runtime):
    agent = scripted(
        call("whose"),
        call("whose"),
        "Done.",
        variables=Customer,
        instructions=greeting,
        tools=[whose],
    )
    options = {"sender": "ann", "session": "s", "tags": {"plan": "pro"}}
    result = runtime.run(agent, "Hello", "r", variables={"name": "Ann", "limit": "4711"}, **options)
    request = agent.model.requests[-1]
    assert request.preamble.instructions == "You serve Ann."
    assert [text.splitlines()[-1] for text in results_seen(agent)] == [
        '["Ann", "ann", "s", {"plan": "pro"}]'
    ] * 2
    assert not any("4711" in message.text for message in request.messages)
    assert (result.tags, runtime.replay("r", agent=agent).diverged) == ({"plan": "pro"}, None)


def test_children_and_workflows_inherit_them_as_they_were_first_recorded(tmp_path):
    visits = []

    @dataclass
    class Visit:
        visit: UUID

    @tool(approval=True)
    def note(context: ToolContext) -> None:
        visits.append((context.variables.visit, context.session, context.tags["plan"]))

    clerk = scripted(call("note"), "Noted.", name="clerk", tools=[note], variables=Visit)
    greeter = scripted("Hello.", name="greeter", instructions=greeting)

    @workflow(variables=Customer)
    async def serve(run: Run) -> UUID:
        await run.call(note)
        await run.agent(clerk, "Note it")
        await run.agent(greeter, "Greet")
        return run.variables.visit

    with LocalRuntime(store=tmp_path / "s") as runtime:
        runtime.run(serve, None, "r", variables={"name": "Ann"}, session="s", tags={"plan": "pro"})
    for _ in range(2):
        with LocalRuntime(store=tmp_path / "s") as runtime:
            result = runtime.approve("r", agent=serve)
    assert visits == [(result.output, "s", "pro")] * 2
    assert greeter.model.requests[0].preamble.instructions == "You serve Ann."


class Login(BaseModel):
    password: SecretStr


@pytest.mark.parametrize(
    "kind, given, words",
    [
        (Customer, None, "name"),
        (Customer, {"name": "Ann", "limit": "high"}, "limit"),
        (Customer, {"name": "Ann", "limt": 5}, "no variable 'limt'"),
        (Customer, {"name": "x" * 64_000}, "64,000 bytes"),
        (None, ["Ann"], "named fields"),
        (None, {"key": SecretStr("hush")}, "resources"),
        (Login, {"password": "hush"}, "resources"),
    ],
)
def test_wrong_variables_are_refused_before_anything_is_recorded(runtime, kind, given, words):
    with pytest.raises(SetupError, match=words):
        runtime.run(scripted("Done.", variables=kind), "Hello", variables=given)
    assert runtime.list() == []


def test_a_childs_type_and_the_instructions_are_checked_at_the_start(runtime):
    team = Agent(model="fake", strategy=FanOut(["a"], agent=Agent("clerk", variables=Customer)))
    for agent, words in (team, "name"), (scripted(instructions=lambda v: v["name"]), "KeyError"):
        with pytest.raises(SetupError, match=words):
            runtime.run(agent, "Hello")
    with pytest.raises(SetupError, match="variables must be"):
        Agent(variables=int)


def test_an_id_joins_only_with_the_same_variables_and_tags(runtime):
    agent = scripted("Done.", variables=Customer, instructions=greeting)
    same = {"variables": {"limit": 5, "name": "Ann"}, "tags": {"plan": "pro"}}
    first = runtime.run(agent, "Hello", "r", **same)
    assert (
        runtime.run(agent, "Hello", "r", **same | {"variables": {"name": "Ann", "limit": 5}})
        == first
    )
    for other in ({"variables": {"name": "Bo", "limit": 5}}, {"tags": {}}):
        with pytest.raises(Refused, match="exists with another"):
            runtime.run(agent, "Hello", "r", **same | other)


def test_a_batch_gives_each_line_its_own_and_repeats_none(runtime):
    agent = scripted(
        lambda request: request.preamble.instructions, variables=Customer, instructions=greeting
    )
    lines = [{"prompt": "Hello", "variables": {"name": name}} for name in ("Ann", "Bo")]
    for _ in range(2):
        assert [r.output for r in runtime.batch(agent, lines)] == [
            "You serve Ann.",
            "You serve Bo.",
        ]
    assert len(agent.model.requests) == 2


def test_a_rule_and_a_policy_judge_by_them_and_give_their_reasons(runtime):
    def too_much(arguments, run):
        return arguments["cents"] > run.variables.limit and f"Over {run.variables.name}'s limit."

    class Plans(Policy):
        def check_call(self, tool, arguments, run):
            return "not on this plan." if run.tags.get("plan") == "free" else None

    def refund(cents: int = 150) -> str:
        return "refunded"

    tools = [tool(refund, approval=too_much)]
    agent = scripted(call("refund"), "Done.", tools=tools, variables=Customer, policies=[Plans()])
    assert runtime.run(agent, "Go", variables=Customer(name="Bo", limit=200)).status == "success"
    (asked,) = runtime.run(agent, "Go", variables=Customer(name="Ann")).pending
    assert (asked.kind, asked.reason) == ("approval", "Over Ann's limit.")
    runtime.run(agent, "Go", variables=Customer(name="Cy"), tags={"plan": "free"})
    assert "not on this plan" in results_seen(agent)[0]


def test_a_rule_that_fails_refuses_the_call_and_one_that_became_a_demand_asks(runtime):
    paid = []

    def agent_with(approval):
        pay = tool(lambda: paid.append(1), name="pay", approval=approval)
        return scripted(call("pay"), "Done.", tools=[pay])

    runtime.run(broken := agent_with(lambda arguments, run: 1 / 0), "Go")
    assert "its check failed" in results_seen(broken)[0]
    runtime.submit(agent_with(lambda arguments, run: False), "Go", "r")
    assert (runtime.resume("r", agent=agent_with(True)).status, paid) == ("waiting", [])


def test_the_commands_take_them_and_check_finds_a_type_that_no_longer_fits(cli):
    code = """
        from pydantic import BaseModel
        from steadrun import Agent

        class Customer(BaseModel):
            {field}: str

        agent = Agent(model="fake", variables=Customer, instructions=lambda v: v.{field})
    """
    write("old.py", code.format(field="name"))
    write("new.py", code.format(field="surname"))
    start = "run", "Hello", "--agent", "old.py", "--detach"
    cli(*start, "--variables", "{").assert_refused("--variables is not JSON")
    cli(*start, "--tag", "pro").assert_refused("KEY=VALUE")
    started = cli(*start, "--variables", '{"name": "Ann"}', "--tag", "q=a=b", "--json")
    assert started.json["tags"] == {"q": "a=b"}
    assert [cli("check", "--agent", name).code for name in ("old.py", "new.py")] == [0, 1]
