"""Evaluation: recorded cases on an instant model, on Ray with default settings."""

from contextlib import chdir
from tempfile import TemporaryDirectory

from report import Report, seconds_of

from steadrun import Agent, Runtime, tool
from steadrun.evals import cases_from_runs
from steadrun.testing import ScriptedModel, call

FEW, MANY = 1000, 10_000
NOISE = 1.15


@tool(effect="read")
def find_order(order_id: str) -> str:
    return f"Order {order_id} has been shipped."


agent = Agent(
    model=ScriptedModel(call("find_order", order_id="17"), "Shipped."), tools=[find_order]
)


def run(report: Report) -> None:
    report.table("Evaluation", "Recorded cases", "Seconds", "Target")
    few = _seconds_for(FEW)
    report.row(f"{FEW:,}", f"{few:.1f}", report.target("30 s", few < 30))
    many = _seconds_for(MANY)
    met = report.target("10 times, and 15% for noise", many < few * MANY / FEW * NOISE)
    report.row(f"{MANY:,}", f"{many:.1f}", met)


def _seconds_for(count: int) -> float:
    with TemporaryDirectory() as folder, chdir(folder), Runtime() as runtime:
        (case,) = cases_from_runs(runtime, [runtime.run(agent, "Where is order 17?").run_id])
        cases = [case.model_copy(update={"id": str(number)}) for number in range(count)]
        return seconds_of(lambda: runtime.evaluate(agent, cases).check(1))
