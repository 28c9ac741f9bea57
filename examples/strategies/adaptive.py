"""The prompt's wording picks a fan-out, a pipeline or a single loop.

steadrun run "Audit the error handling" --agent adaptive.py
"""

from steadrun import Adaptive, Agent, FanOut, Pipeline, Stage

agent = Agent(
    "reviewer",
    tools=["code_search", "code_read", "code_structure"],
    strategy=Adaptive(
        fan_out=FanOut(["Its architecture", "Its tests", "Its documentation"]),
        pipeline=Pipeline(
            [Stage("inspect", "Read the code."), Stage("report", "Rank what you found.", tools=[])]
        ),
    ),
)
