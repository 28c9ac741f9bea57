"""`steadrun context`."""

import json
from collections.abc import Iterator
from typing import Annotated, Any

import typer

from steadrun.cli.options import Json, Run, runtime_for
from steadrun.cli.output import write, write_json
from steadrun.runtime.reading import request_at
from steadrun.runtime.time_travel import request_as_data


def context(
    run: Run,
    at: Annotated[
        int | None,
        typer.Option(metavar="SEQ", help="The last request by this event. [default: the last]"),
    ] = None,
    as_json: Json = False,
) -> None:
    """Print what the model was sent at a step, rebuilt from the log and checked by its hash."""
    with runtime_for(run) as runtime:
        seq, request = request_at(runtime.store, run, at)
    shown = request_as_data(request)
    if as_json:
        write_json({"run_id": run, "seq": seq, **shown})
    else:
        write(
            "\n\n".join(
                [f"event {seq}: request {request.hash} to {request.model}", *_sections(shown)]
            )
        )


def _sections(shown: dict[str, Any]) -> Iterator[str]:
    if shown["instructions"]:
        yield f"--- system\n{shown['instructions']}"
    if sampling := {name: value for name, value in shown["sampling"].items() if value is not None}:
        yield f"--- sampling\n{json.dumps(sampling)}"
    for name in ("tools", "output_schema"):
        if shown[name]:
            yield f"--- {name}\n{json.dumps(shown[name], ensure_ascii=False)}"
    for message in shown["messages"]:
        lines = [f"--- {message['role']} {message.get('call_id', '')}".strip(), message["text"]]
        lines += [
            f"{c['id']}: {c['name']}({c['arguments']})" for c in message.get("tool_calls", ())
        ]
        lines += [
            f"[{item['media_type']}: {item['name']}]" for item in message.get("attachments", ())
        ]
        yield "\n".join(filter(None, lines))
