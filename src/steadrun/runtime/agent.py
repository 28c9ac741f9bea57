"""`Agent`: what to run."""

from typing import Unpack

from steadrun.profiles.blueprint import Blueprint
from steadrun.projections.result import Result
from steadrun.runtime.runtime import default_runtime
from steadrun.runtime.starting import RunOptions


class Agent(Blueprint):
    """A model, its instructions, its tools and its limits. Holds no state of any run.

    Every argument is optional; docs/runs.md describes them.
    """

    def __repr__(self) -> str:
        return f"Agent(name={self.name!r}, model={self.model!r}, tools={list(self.tools)})"

    def run(self, prompt: str, *, id: str | None = None, **options: Unpack[RunOptions]) -> Result:
        """Run on the shared default runtime, until the run ends or waits for a person."""
        return default_runtime().run(self, prompt, id, **options)

    async def run_async(
        self, prompt: str, *, id: str | None = None, **options: Unpack[RunOptions]
    ) -> Result:
        return await default_runtime().run_async(self, prompt, id, **options)
