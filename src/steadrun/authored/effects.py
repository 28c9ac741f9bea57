"""The tools through which authored code reaches the world. No model is offered them."""

import asyncio
import json as jsonlib
from datetime import datetime
from typing import Annotated, Any, Literal

from pydantic import Field, JsonValue

from steadrun.authored.pacing import LATE_SECONDS, gap_of, take_turn
from steadrun.authored.registry import entry_of
from steadrun.authored.steps import call_of, place_of, subtask
from steadrun.authored.targets import targets_of
from steadrun.authored.usage import TARGETS
from steadrun.projections.files import facts_of_change
from steadrun.projections.outcomes import IS_TEXT
from steadrun.tools.code.source import load
from steadrun.tools.code.writing import overwrite
from steadrun.tools.context import ToolContext
from steadrun.tools.function import Tool, tool
from steadrun.tools.project import Project
from steadrun.tools.questions import user_ask
from steadrun.tools.results import ToolError, ToolOutput
from steadrun.tools.screening import Screening, screened_by
from steadrun.tools.web import client
from steadrun.tools.web.authentication import Basic, OAuth
from steadrun.tools.web.hosts import origin_of, parsed, require_allowed
from steadrun.tools.web.secrets import Secrets, named_in

Method = Literal["GET", "HEAD", "POST", "PUT", "PATCH", "DELETE"]
Scalar = str | bool | int | float


def _judge_request(
    url: str,
    method: str,
    headers: object,
    params: object,
    json: object,
    text: object,
    auth: Basic | OAuth | None,
    **_: object,
) -> Screening:
    require_allowed(parsed(url))
    if json is not None and text is not None:
        raise ToolError("a request takes json or text, and not both.")
    addresses = [url, *([auth.token_url] if isinstance(auth, OAuth) else [])]
    require_allowed(parsed(addresses[-1]))
    # A body is kept and shown by servers, which is no place for a key.
    if named_in([*addresses, jsonlib.dumps([json, text])]):
        raise ToolError("a secret may go only in a request's headers, params or auth.")
    Secrets().require(named_in([jsonlib.dumps([headers, params, auth and auth.model_dump()])]))
    return Screening(effect="read" if method in client.READING_METHODS else "write")


@screened_by(_judge_request)
@tool(timeout=client.SECONDS)
async def http_request(
    context: ToolContext,
    url: str,
    method: Method = "GET",
    headers: dict[str, str] | None = None,
    params: dict[str, Scalar | list[Scalar] | None] | None = None,
    json: JsonValue = None,
    text: str | None = None,
    auth: Basic | OAuth | None = None,
) -> ToolOutput:
    _, run = place_of(context)
    if waiting := await asyncio.to_thread(_wait_for_a_turn, url, context):
        return waiting
    query = {
        name: [*map(_as_text, value)] if isinstance(value, list) else _as_text(value)
        for name, value in (params or {}).items()
        if value is not None
    }
    # A grant is for one origin, and so is a secret.
    is_granted = call_of(run, call_of(run, context.call_id).parent).revision is not None
    request = client.Request(url, method, headers or {}, query, json, text, is_granted, auth)
    response = await client.send(request)
    return ToolOutput(jsonlib.dumps(vars(response), ensure_ascii=False), facts=_reached(context))


def _wait_for_a_turn(url: str, context: ToolContext) -> ToolOutput | None:
    store, run = place_of(context)
    call = call_of(run, context.call_id)
    if (asker := call_of(run, call.parent)).revision is None:
        return None
    if not (gap := gap_of(entry_of(store, asker.tool).revision(asker.revision).definition)):
        return None
    held = datetime.fromisoformat(str(call.carried["turn"])) if call.carried else None
    if held and (store.now() - held).total_seconds() <= max(LATE_SECONDS, gap[0] / 10):
        return None
    turn = take_turn(store, origin_of(parsed(url)), *gap)
    if (seconds := (turn - store.now()).total_seconds()) <= 0:
        return None
    wait = subtask(turn_wait.spec, {}, provided=True).model_copy(update={"delay": seconds})
    return ToolOutput("", facts={"turn": turn.isoformat()}, subtasks=((wait,),))


@tool(effect="read")
def turn_wait() -> str:
    return "The request may leave."


def _as_text(value: Scalar) -> str:
    return value if isinstance(value, str) else jsonlib.dumps(value)


@tool(effect="read")
def file_read(path: str, context: ToolContext) -> ToolOutput:
    project = Project.here(context)
    text = load(project, project.resolve(path)).data.decode("utf-8-sig")
    return ToolOutput(text, facts={**_reached(context), IS_TEXT: True})


@tool
def file_write(path: str, content: str, context: ToolContext) -> ToolOutput:
    project = Project.here(context)
    done = overwrite(project, project.resolve(path), content, context)
    facts = _reached(context) | facts_of_change(done.source.name, done.change)
    return ToolOutput(f"Wrote {done.source.name}.", facts=facts)


def _judge_model_call(context: ToolContext, prompt: str) -> Screening:
    direct = place_of(context)[1].setup.started.direct
    if direct and not direct.has_model:
        raise ToolError("it asks a model, and none is set: give --model.", "unavailable")
    return Screening()


@screened_by(_judge_model_call)
@tool(effect="read")
def model_ask(prompt: Annotated[str, Field(pattern=r"\S")], context: ToolContext) -> None:
    raise ToolError("a model call is a child run, which only the kernel starts.", "unavailable")


def _reached(context: ToolContext) -> dict[str, JsonValue]:
    return {TARGETS: [*targets_of(call_of(place_of(context)[1], context.call_id), context)]}


EFFECTS: dict[str, Tool[..., Any]] = {
    effect.spec.name: effect
    for effect in (http_request, file_read, file_write, model_ask, user_ask, turn_wait)
}
