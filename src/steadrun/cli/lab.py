"""`steadrun lab`: its flags."""

from pathlib import Path
from typing import Annotated

import typer

from steadrun.cli.flow_design import Blocks, Sample
from steadrun.cli.options import Id, Json


def lab(
    mode: Annotated[str | None, typer.Option(help="run, or evaluate for the advisors.")] = None,
    provider: Annotated[str | None, typer.Option(help="A vendor, or fake.")] = None,
    model: Annotated[str | None, typer.Option(help="The main model.")] = None,
    lite_model: Annotated[str | None, typer.Option(help="The advisors' model.")] = None,
    skill: Annotated[
        str | None,
        typer.Option(help="flow-designer, flow-preflight-validator or node-config-designer."),
    ] = None,
    language: Annotated[str | None, typer.Option(help="en or ko. [default: the locale's]")] = None,
    requirement: Annotated[str | None, typer.Option(help="The job, in a sentence.")] = None,
    sample: Sample = None,
    blocks: Blocks = None,
    prompt: Annotated[
        Path | None, typer.Option(metavar="FILE", help="An earlier run's next-prompt.md.")
    ] = None,
    last: Annotated[bool, typer.Option("--last", help="Reuse the last settings.")] = False,
    auto: Annotated[bool, typer.Option("--auto", help="Ask nothing.")] = False,
    run_id: Id = None,
    as_json: Json = False,
) -> int:
    """Run a flow skill, review the run, and write a better prompt for the next."""
    from steadrun.cli.lab_session import Session
    from steadrun.lab.artifacts import prompt_in
    from steadrun.lab.choices import Choices

    flags = Choices(
        mode=mode,
        provider=provider,
        model=model,
        lite_model=lite_model,
        skill=skill,
        language=language,
        requirement=requirement,
        sample=sample,
        blocks=tuple(path.expanduser().resolve() for path in blocks) if blocks else None,
    )
    return Session(flags, last, auto, as_json).work(prompt_in(prompt) if prompt else "", run_id)
