"""Writing a flow out, as a document or a picture."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from steadrun.cli.flow_runs import File, load_flow
from steadrun.cli.output import reserving_stdout, say, write
from steadrun.errors import SetupError
from steadrun.events import flows

if TYPE_CHECKING:
    from steadrun.flows.document import Flow

Out = Annotated[
    Path | None, typer.Option(metavar="FILE", help="Write a new .yml, .md, .mmd or .html file.")
]
PICTURES = (".yml", ".yaml", ".md", ".mmd", ".html")


def draw(file: File, out: Out = None) -> None:
    """Print a flow as Mermaid, or write it as Markdown or as an interactive page."""
    from steadrun.flows.document import read_flow
    from steadrun.flows.pictures import mermaid

    require_free(out)
    with reserving_stdout():
        load_flow(file)
    if out:
        save(read_flow(file), out, ())
    else:
        write(mermaid(read_flow(file)), end="")


def require_free(out: Path | None) -> None:
    if out is None:
        return
    if out.suffix.lower() not in PICTURES:
        raise SetupError(f"--out must end in one of {', '.join(PICTURES)}")
    if os.path.lexists(out):
        raise SetupError(f"{out} exists: choose another name, or remove it")
    if not os.path.isdir(out.parent):
        raise SetupError(f"cannot write {out}: there is no folder {out.parent}")


def save(flow: "Flow", out: Path, changes: Sequence[flows.Change]) -> None:
    from steadrun.flows import pictures

    match out.suffix.lower():
        case ".html":
            text = pictures.page(flow, changes)
        case ".md":
            text = pictures.markdown(flow)
        case ".mmd":
            text = pictures.mermaid(flow)
        case _:
            text = flow.as_yaml()
    try:
        out.write_text(text, encoding="utf-8", errors="replace")
    except OSError as error:
        raise SetupError(f"cannot write {out}: {error.strerror}") from None
    say(f"Wrote {out}")
