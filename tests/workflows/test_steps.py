"""A workflow is accepted wherever an agent is, and its steps are ordinary tools."""

import asyncio
import re
from datetime import date
from decimal import Decimal

import pytest
from pydantic import BaseModel, Field, SecretStr, computed_field

from steadrun import (
    Agent,
    Budget,
    FanOut,
    File,
    Pipeline,
    Policy,
    Refused,
    Run,
    SetupError,
    Stage,
    StepFailed,
    ToolContext,
    tool,
    workflow,
)
from steadrun.testing import LocalRuntime, assert_replays, call, save_run
from steadrun.workflows import session
from support.crashes import dying
from support.runs import events_of, results_seen, scripted, seq_of
from support.shell import write
from workflows.shop import NOON, waits


class Order(BaseModel):
    item: str
    price: Decimal
    by: date


ORDER = Order(item="tea", price=Decimal("2.50"), by=date(2030, 1, 2))


def test_inputs_steps_and_results_keep_their_types_and_need_no_model(runtime):
    @tool(effect="read")
    def dearer(order: Order, by: Decimal = Decimal(1)) -> Order:
        return order.model_copy(update={"price": order.price + by})

    @workflow
    async def reprice(run: Run, order: Order) -> Order:
        return await run.call(dearer, await run.call(dearer, order), by=Decimal("0.25"))

    for given in (ORDER, ORDER.model_dump(mode="json"), ORDER.model_dump_json()):
        result = runtime.run(reprice, given)
        assert result.output == ORDER.model_copy(update={"price": Decimal("3.75")})
        assert (result.usage.tool_calls, result.usage.model_calls) == (2, 0)
        assert runtime.replay(result.run_id, agent=reprice).diverged is None
    with pytest.raises(SetupError, match=r"refuses its input order.*price"):
        runtime.run(reprice, {"item": "tea", "price": "dear", "by": "2030-01-02"})
    assert len(runtime.list()) == 3


@pytest.mark.parametrize(
    "value",
    ["12", 12, "", None, "null", False, [], {"a": [1.5]}, "Error: not one", "é" * 300_000],
    ids=lambda value: repr(value)[:12],
)
def test_a_steps_value_comes_back_as_it_was(runtime, value):
    @workflow
    async def echo(run: Run):
        return [await run.call(tool(lambda: value, name="give"))]

    assert runtime.run(echo, None).output == [value]


def test_steps_may_be_built_in_tools_and_generators_and_may_give_files(runtime):
    def chart() -> File:
        return File(b"\0\1", "chart.bin")

    async def pages():
        yield "12"

    @workflow
    async def flow(run: Run) -> list:
        await run.call("code_read", path="notes.txt")
        await run.call("code_write", path="notes.txt", content="new\n")
        return [len((await run.call(chart)).data), await run.call(pages)]

    notes = write("notes.txt", "old\n")
    result = runtime.run(flow, None)
    assert (result.output, notes.read_text()) == ([2, ["12"]], "new\n")
    assert [file.name for file in result.files] == ["chart.bin"]


def test_a_result_that_does_not_fit_its_hint_fails_the_run(runtime):
    @workflow
    async def count(run: Run) -> int:
        return "many"

    result = runtime.run(count, None)
    assert (result.status, result.reason) == ("error", "invalid_output")


@pytest.mark.parametrize(
    "value", [object(), float("nan"), SecretStr("hush"), "x" * 300_000], ids=type
)
def test_an_argument_that_cannot_be_stored_raises_at_the_call(runtime, value):
    @workflow
    async def careful(run: Run) -> str:
        try:
            await run.call(tool(lambda thing: None, name="take"), value)
        except SetupError as error:
            return str(error)

    result = runtime.run(careful, None, id="r")
    assert "an argument of take cannot be stored" in result.output
    assert not events_of(runtime, "r", "tool_started")


def test_failures_rejections_and_policies_raise_step_failed(runtime, shop):
    class NoGuns(Policy):
        def check_call(self, tool, arguments):
            return "not for sale" if arguments["item"] == "gun" else None

    @workflow(policies=[NoGuns()])
    async def tries(run: Run) -> list[str]:
        said = []
        for step, item in (shop.ship, "lost"), (shop.ship, "gun"), (shop.sign, "deed"):
            try:
                await run.call(step, item)
            except StepFailed as failure:
                said.append(f"{failure.step}: {failure.message}")
        return said

    shop.failing["ship lost"] = LookupError("no such parcel")
    assert waits(runtime.run(tries, None, id="r")) == [("approval", "sign")]
    lost, gun, deed = runtime.reject("r", reason="not today").output
    assert ("no such parcel" in lost, "not for sale" in gun, "not today" in deed) == (True,) * 3
    assert shop.done == []


def test_a_step_gets_resources_and_an_edited_approval(runtime, shop):
    @tool(effect="read")
    def where(context: ToolContext) -> str:
        return f"{context.resources} {context.run_id}"

    @workflow(resources=lambda: "pool")
    async def flow(run: Run) -> list[str]:
        return [await run.call(where), await run.call(shop.sign, "a"), run.id]

    runtime.run(flow, None, id="r")
    assert runtime.approve("r", edit={"item": "b"}).output == ["pool r", "sign b", "r"]


def test_an_interrupted_write_is_never_repeated(tmp_path, shop):
    @workflow
    async def send(run: Run) -> str:
        return await run.call(shop.ship, "17")

    with dying(tmp_path / "s", when=lambda _: shop.done) as runtime:
        runtime.run(send, None, id="r")
    with LocalRuntime(store=tmp_path / "s") as runtime:
        assert waits(runtime.resume("r", agent=send)) == [("in_doubt", "ship")]
        assert runtime.resolve("r", result="12").output == "12"
    assert shop.done == ["ship 17"]


@pytest.mark.parametrize("effect, attempts", [("read", 3), ("idempotent", 3), ("write", 1)])
def test_retries_back_off_durably_and_never_repeat_a_write(clocked, effect, attempts):
    tried = []

    @tool(effect=effect, retries=2)
    def flaky(context: ToolContext) -> str:
        tried.append(((clocked.now - NOON).seconds, context.idempotency_key))
        raise RuntimeError("not now")

    @workflow
    async def flow(run: Run) -> str:
        return await run.call(flaky)

    clocked.run(flow, None, id="r")
    clocked.advance("1h")
    result = clocked.show("r")
    assert (result.status, result.reason) == ("error", "step_failure")
    assert [at for at, _ in tried] == [0, 1, 3][:attempts]
    assert len({key for _, key in tried}) == 1


def test_a_retry_of_the_run_repeats_only_the_step_that_failed(runtime, shop):
    @workflow
    async def flow(run: Run) -> str:
        await run.call(shop.ship, "a")
        return await run.call(shop.look, "b")

    shop.failing["look b"] = RuntimeError("down")
    assert runtime.run(flow, None, id="r").status == "error"
    shop.failing.clear()
    assert runtime.retry("r").output == "look b"
    assert shop.done == ["ship a", "look b"]
    assert runtime.replay("r", agent=flow).diverged is None


def test_a_retry_asks_before_it_repeats_a_write_whose_result_was_of_no_use(runtime, shop):
    def render() -> bytes:
        shop.done.append("rendered")
        return b"%PDF\xff"

    @workflow
    async def flow(run: Run):
        await run.call(render)

    assert runtime.run(flow, id="r").status == "error"
    assert (waits(runtime.retry("r")), shop.done) == ([("in_doubt", "render")], ["rendered"])


def test_a_retry_is_refused_once_the_code_has_cleaned_up(runtime, shop):
    @workflow
    async def flow(run: Run):
        try:
            await run.call(shop.look, "a")
        finally:
            await run.call(shop.release, "lock")

    shop.failing["look a"] = RuntimeError("down")
    runtime.run(flow, id="r")
    with pytest.raises(Refused, match="has taken steps since"):
        runtime.retry("r")


@pytest.mark.parametrize("way", ["argument", "result", "secret result"])
def test_no_step_goes_on_with_a_secret_replaced(monkeypatch, shop, way):
    monkeypatch.setenv("SHOP_API_KEY", key := "sk-0123456789abcdefghij")

    def fetch():
        return {"key": key if way == "result" else SecretStr("hush")}

    @workflow
    async def flow(run: Run):
        await run.call(
            shop.ship, f"Bearer {key}" if way == "argument" else str(await run.call(fetch))
        )

    with LocalRuntime() as runtime:
        assert "through `resources`" in runtime.run(flow).error.message
    assert shop.done == []


class User(BaseModel, extra="forbid"):
    number: int = Field(serialization_alias="userId")
    name: str = Field(validation_alias="userName")
    friends: list["User"] = []
    roles: set[str] = set("qwertyuiop")

    @computed_field
    def label(self) -> str:
        return f"{self.name} {self.number}"


def test_models_with_aliases_come_back_whole_and_their_sets_in_one_order(runtime):
    ann = User(number=1, userName="Ann", friends=[User(number=2, userName="Bo")])

    def echo(user: User) -> User:
        return user

    @workflow
    async def flow(run: Run, user: User) -> list:
        back = await run.call(echo, user)
        return [back == ann, "".join(back.friends[0].roles)]

    assert runtime.run(flow, ann).output == [True, "eiopqrtuwy"]


def test_what_the_code_never_heard_of_is_a_warning(runtime, shop):
    @workflow
    async def flow(run: Run):
        tasks = [asyncio.create_task(run.call(shop.look, "lost"))]
        await asyncio.wait(tasks)
        tasks.append(asyncio.create_task(run.call(shop.ship, "late")))

    shop.failing["look lost"] = LookupError("no such parcel")
    failed, unawaited = runtime.run(flow).warnings
    assert ("no such parcel" in failed, "step c2 (ship)" in unawaited, shop.done) == (
        True,
        True,
        [],
    )


def test_an_exception_says_where_it_was_raised_and_a_missing_input_is_refused(runtime):
    @workflow
    async def flow(run: Run, prices: dict):
        return prices["tea"]

    assert re.search(
        r"KeyError: 'tea' \(test_steps.py:\d+, in flow\)", runtime.run(flow, {}).output
    )
    with pytest.raises(SetupError, match="refuses its input"):
        runtime.schedule("s", flow, every="1h")


def test_time_and_ids_are_recorded(clocked):
    seen = []

    @workflow
    async def flow(run: Run) -> int:
        seen.append(first := (run.now(), run.uuid(), run.uuid()))
        await run.sleep("2h")
        return (run.now() - first[0]).seconds

    clocked.run(flow, None, id="r")
    clocked.advance("3h")
    assert clocked.show("r").output == 7200
    assert len(seen) > 1 and len(set(seen)) == 1 and seen[0][1] != seen[0][2]


def test_children_are_agents_or_workflows_and_share_the_budget(runtime):
    checker = scripted(ORDER.model_dump_json(), name="checker", output=Order)

    @workflow
    async def double(run: Run, number: int) -> int:
        return number * 2 if number > 1 else (await run.agent(double, number + 1)).output

    @workflow
    async def parent(run: Run) -> list:
        checked, doubled = await asyncio.gather(run.agent(checker, "Check"), run.agent(double, 1))
        return [checked.output.price, doubled.output]

    result = runtime.run(parent, None, id="r")
    assert (result.output, result.usage.model_calls, len(result.children)) == (["2.50", 4], 1, 2)
    assert runtime.replay("r", agent=parent).diverged is None

    talker = scripted("Quite.", name="talker")

    @workflow(budget=Budget(tokens=3000))
    async def greedy(run: Run) -> list[str]:
        return [(await run.agent(talker, "word " * 200)).status for _ in range(20)]

    result = runtime.run(greedy, None)
    assert result.usage.input_tokens + result.usage.output_tokens <= 3000
    assert result.output[0] == "success" != result.output[-1]


def test_an_agent_that_is_made_inside_is_refused_by_name(runtime):
    @workflow
    async def flow(run: Run):
        await run.agent(Agent("inner", model="fake"), "Hello")

    assert "'inner' was made while the workflow ran" in runtime.run(flow, None).error.message


def test_a_workflow_is_a_tool_a_stage_and_an_items_agent(runtime):
    @workflow
    async def total(run: Run, order: Order) -> Decimal:
        """Add the tax."""
        return order.price * 2

    @workflow
    async def shout(run: Run, text: str) -> str:
        return text.upper()

    clerk = scripted(call("total", order=ORDER.model_dump(mode="json")), "Done.", tools=[total])
    assert runtime.run(clerk, "How much?").status == "success"
    assert results_seen(clerk) == ["5.00"]
    assert clerk.model.requests[0].preamble.tools[0].description == "Add the tax."
    fan = scripted("Both.", strategy=FanOut(["a", "b"], agent=shout))
    assert [child.output[-1] for child in runtime.run(fan, "Go").children] == ["A", "B"]
    line = Agent(model="fake", strategy=Pipeline([Stage("shout", agent=shout)]))
    assert "QUIET" in runtime.run(line, "quiet").output


def test_a_fork_asks_before_it_writes_and_a_saved_run_replays(runtime, shop):
    @workflow
    async def flow(run: Run) -> str:
        return await run.call(shop.ship, await run.call(shop.look, "a"))

    runtime.run(flow, None, id="r")
    fork = runtime.fork("r", seq_of(runtime, "r", "tool_returned"), tool_result="b")
    assert [item.arguments for item in fork.pending] == [{"item": "b"}]
    assert runtime.approve(fork.run_id).output == "ship b"
    save_run(runtime, "r", "saved.jsonl")
    assert_replays("saved.jsonl", flow)


@pytest.mark.parametrize("limit", ["MAX_STEPS", "MAX_OPEN_STEPS"])
def test_steps_past_a_limit_are_refused(runtime, shop, monkeypatch, limit):
    monkeypatch.setattr(session, limit, 5)

    @workflow
    async def flow(run: Run):
        await asyncio.gather(*(run.call(shop.look, str(n)) for n in range(6)))

    assert "over the limit of 5 steps" in runtime.run(flow, None).error.message


def test_what_is_no_workflow_is_refused_where_it_is_declared():
    async def two(run, one, other): ...

    async def opaque(run, lock: asyncio.Lock): ...

    for function, words in (lambda run: 1, "async def"), (two, "at most one"), (opaque, "JSON"):
        with pytest.raises(SetupError, match=words):
            workflow(function)
    with pytest.raises(SetupError, match="same arguments"):
        tool(lambda item: None, name="reserve", undo=tool(lambda other: None, name="release"))


def test_an_agent_refuses_what_is_not_text(runtime):
    for prompt in (None, {"a": 1}):
        with pytest.raises((SetupError, Refused), match="prompt"):
            runtime.run(scripted("Hi."), prompt)
