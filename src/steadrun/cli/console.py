"""`steadrun ui` and `steadrun diff`."""

import secrets
import threading
import webbrowser
from contextlib import closing
from typing import Annotated
from urllib.parse import urlencode

import typer

from steadrun.cli import describe
from steadrun.cli.options import Json, chosen_tenant, runtime_for
from steadrun.cli.output import say, write, write_json
from steadrun.cli.serving import require_extra
from steadrun.projections.comparison import Side, compare
from steadrun.runtime.runtime import Runtime
from steadrun.server.service import LocalService
from steadrun.wording import counted


def register(app: typer.Typer) -> None:
    app.command()(ui)
    app.command()(diff)


def ui(
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 picks a free one.")] = 0,
    browser: Annotated[bool, typer.Option("--open/--no-open", help="Open it in a browser.")] = True,
) -> None:
    """Open the web console on the local store."""
    require_extra("server", "ag_ui", "fastapi", "uvicorn")
    from steadrun.server.app import Server, listen

    with (
        listen("127.0.0.1", port) as listener,
        closing(Runtime(server="", tenant=chosen_tenant.get())) as runtime,
    ):
        given = runtime.settings.token
        token = given.get_secret_value().strip() if given else secrets.token_urlsafe(24)
        url = f"http://127.0.0.1:{listener.getsockname()[1]}/"
        link = f"{url}?{urlencode({'token': token})}"
        with LocalService(runtime.local) as service:
            say(f"The console is at {f'{url}?token=$STEADRUN_TOKEN' if given else link}")
            if browser:
                threading.Thread(target=webbrowser.open, args=[link], daemon=True).start()
            Server(service, token).run([listener])


def diff(
    first: Annotated[str, typer.Argument(metavar="A")],
    second: Annotated[str, typer.Argument(metavar="B")],
    as_json: Json = False,
) -> None:
    """Compare two runs from where they part, with their cost and time."""
    with runtime_for(first) as runtime:
        found = compare(runtime.store, first, second)
    if as_json:
        return write_json(found)
    opening = f"They share {counted(found.shared, 'step')}, and then part."
    if found.a.parts_at is None and found.b.parts_at is None:
        opening = "Their steps agree." if found.setup else "They said and did the same."
    if found.setup:
        opening += f" They differ in: {', '.join(found.setup)}."
    return write("\n\n".join([opening, _side("-", found.a), _side("+", found.b)]))


def _side(mark: str, side: Side) -> str:
    result = side.result
    spent = f"{describe.spending(result.usage)}, {side.seconds:.1f} s"
    lines = [f"{result.run_id} on {side.model}: {result.status}; {spent}"]
    lines += (
        f"{mark}{entry.seq:>4}  {entry.title}  {describe.brief(entry.text)}".rstrip()
        for entry in side.entries
    )
    return "\n".join(lines + [f"and {side.more:,} more"] * bool(side.more))
