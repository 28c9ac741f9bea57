"""Starting the lab's runs, each under a REF by which `steadrun resume` finds it again."""

from steadrun.lab.choices import Choices
from steadrun.runtime import refs
from steadrun.runtime.handle import RunHandle
from steadrun.runtime.runtime import Runtime


def start(
    runtime: Runtime, ref: str, prompt: str, choices: Choices, run_id: str | None
) -> RunHandle:
    found = refs.find(ref, runtime.settings)
    agent = found.agent._with(lite_model=choices.lite_model or choices.model)
    origin = found.origin.model_copy(update={"import_root": None})
    return runtime.client.start(refs.Found(agent, origin), prompt, run_id, model=choices.model)
