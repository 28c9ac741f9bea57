"""Stages in a row, with a gate that sends thin work back.

steadrun run "Why do bridges have expansion joints?" --agent pipeline.py
"""

from steadrun import Agent, Pipeline, Stage, StageResult, Verdict


def enough_detail(result: StageResult) -> Verdict:
    if len(result.output.split()) < 10:
        return Verdict("retry", "Give more detail.")
    return Verdict("pass")


agent = Agent(
    "explainer",
    strategy=Pipeline(
        [
            Stage("research", "List the facts that matter.", gate=enough_detail),
            Stage("write", "Explain them to a child, in one paragraph."),
        ]
    ),
)
