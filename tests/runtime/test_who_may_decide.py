"""`check_decision`: roles and four eyes, by every way in."""

import pytest

from steadrun import FanOut, Policy, Refused, Run, tool, workflow
from steadrun.kernel.signals import Approve
from steadrun.testing import call
from support.runs import kinds, scripted
from support.serving import serving


class FourEyes(Policy):
    async def check_decision(self, by, tool, arguments, run):
        if by == run.sender:
            return "you asked for it yourself."
        return "only the boss may." if arguments["cents"] > 100 and by != "boss" else None


@tool(approval=True)
def refund(cents: int) -> str:
    return f"refunded {cents}"


def clerk(**options):
    return scripted(call("refund", cents=50), "Done.", name="clerk", tools=[refund], **options)


@workflow(policies=[FourEyes()])
async def process(run: Run, _: str) -> str:
    return await run.call(refund, 50)


@pytest.mark.parametrize(
    "agent",
    [
        clerk(policies=[FourEyes()]),
        scripted("Done.", strategy=FanOut(["a"], agent=clerk()), policies=[FourEyes()]),
        process,
    ],
    ids=["alone", "in a child", "in a workflow"],
)
def test_a_refused_decision_leaves_no_trace_and_an_edit_is_judged_as_the_tool_gets_it(
    runtime, agent
):
    runtime.run(agent, "Go", "r", sender="ann")
    before = [kinds(runtime, result.run_id) for result in runtime.list()]
    for decide, words in (
        (lambda: runtime.approve("r", by="ann"), "ann may not decide this: you asked"),
        (lambda: runtime.reject("r", by="ann"), "you asked"),
        (lambda: runtime.client.send("r", Approve(by="ann")), "you asked"),
        (lambda: runtime.approve("r", by="bo", edit={"cents": "500"}), "only the boss"),
    ):
        with pytest.raises(Refused, match=words):
            decide()
    assert [kinds(runtime, result.run_id) for result in runtime.list()] == before
    assert runtime.approve("r", by="boss", edit={"cents": 500}).status == "success"


def test_code_without_the_policy_or_whose_check_fails_decides_nothing(runtime):
    class Broken(Policy):
        def check_decision(self, by, tool, arguments, run):
            raise ConnectionError("no directory")

    runtime.run(clerk(policies=[Broken()]), "Go", "r")
    with pytest.raises(Refused, match="its check failed"):
        runtime.approve("r")
    with pytest.raises(Refused, match="which the agent lacks"):
        runtime.client.send("r", Approve(), clerk())


def test_over_http_it_is_forbidden():
    with serving(agent := clerk(policies=[FourEyes()])) as http:
        http.runtime.run(agent, "Go", "r", sender="ann")
        statuses = [
            http.post("/v1/runs/r/approve", json={"by": by}).status_code for by in ("ann", "bo")
        ]
    assert statuses == [403, 200]
