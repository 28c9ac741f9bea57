"""`steadrun context`."""

import json
from collections.abc import Iterator
from typing import Annotated, Any

import typer

from steadrun.cli.options import Json, Run, runtime_for
from steadrun.cli.output import write, write_json
from steadrun.events.messages import AssistantMessage, Message, ToolMessage
from steadrun.events.request import ModelRequest
from steadrun.runtime.reading import request_at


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
        seq, request = request_at(runtime._control.store, run, at)
    shown = _as_data(request)
    if as_json:
        write_json({"run_id": run, "seq": seq, **shown})
    else:
        write(
            "\n\n".join(
                [f"event {seq}: request {request.hash} to {request.model}", *_sections(shown)]
            )
        )


def _as_data(request: ModelRequest) -> dict[str, Any]:
    preamble = request.preamble
    tools = preamble.tools if request.allow_tools else ()
    return {
        "model": request.model,
        "hash": request.hash,
        "instructions": preamble.instructions,
        "tools": [spec.model_dump(include={"name", "description", "parameters"}) for spec in tools],
        "sampling": {
            **preamble.sampling.model_dump(),
            "max_output_tokens": request.max_output_tokens,
        },
        "output_schema": preamble.output and preamble.output.json_schema,
        "messages": [_message(message) for message in request.messages],
    }


def _message(message: Message) -> dict[str, Any]:
    roles = {AssistantMessage: "assistant", ToolMessage: "tool"}
    return {
        "role": roles.get(type(message), "user"),
        **message.model_dump(exclude={"native", "ref"}),
    }


def _sections(shown: dict[str, Any]) -> Iterator[str]:
    if shown["instructions"]:
        yield f"--- system\n{shown['instructions']}"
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
