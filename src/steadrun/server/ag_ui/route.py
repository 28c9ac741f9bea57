"""`POST /v1/ag-ui/{agent}`."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import aclosing
from urllib.parse import unquote

from ag_ui import core
from ag_ui.encoder import EventEncoder
from fastapi.responses import StreamingResponse

from steadrun.errors import Refused, SetupError, StoreError, UnknownRun
from steadrun.events.run import run_stream
from steadrun.projections.chat import Narrator
from steadrun.runtime.deciding import Forbidden
from steadrun.server.ag_ui.threads import Thread
from steadrun.server.ag_ui.translation import Translator, ending_of
from steadrun.server.routes import Served
from steadrun.server.routing import needs, routes
from steadrun.server.streams import HEADERS, KEEP_ALIVE, Cut, updates_of

MESSAGES_IN_A_SNAPSHOT = 1000

router = routes()


@router.post(
    "/ag-ui/{agent}",
    response_class=StreamingResponse,
    responses={200: {"content": {"text/event-stream": {}}}},
    **needs("run"),
)
async def converse(service: Served, agent: str, body: core.RunAgentInput) -> StreamingResponse:
    """Speak AG-UI 1.0. A thread is a session. With nothing new, this reconnects to it."""
    service.caller.require("read")
    service.named(name := unquote(agent))
    thread = Thread(service, body.thread_id)
    taken: dict[str, int] | core.RunErrorEvent
    try:
        taken = await asyncio.to_thread(thread.take, name, body)
    except (Refused, SetupError, UnknownRun) as error:
        code = "forbidden" if isinstance(error, Forbidden) else "refused"
        taken = core.RunErrorEvent(message=str(error), code=code)
    return StreamingResponse(_frames(thread, body.run_id, taken), 200, HEADERS, "text/event-stream")


async def _frames(
    thread: Thread, run_id: str, taken: dict[str, int] | core.RunErrorEvent
) -> AsyncIterator[str]:
    encode = EventEncoder().encode
    yield encode(core.RunStartedEvent(thread_id=thread.name, run_id=run_id))
    if not isinstance(taken, dict):
        yield encode(taken)
        return
    service, result, translator = thread.service, None, None
    try:
        if taken:
            yield encode(await asyncio.to_thread(_snapshot, thread, taken))
        for turn, after in taken.items():
            translator = await asyncio.to_thread(_translator, thread, turn, after)
            watch = await asyncio.to_thread(service.client.watch, turn, after, False, False)
            async with aclosing(updates_of(service, watch)) as updates:
                async for update in updates:
                    events = [] if update is None else translator.events_of(update)
                    if frames := "".join(map(encode, events)) or (update is None and KEEP_ALIVE):
                        yield frames
            yield "".join(map(encode, translator.close()))
            result = await asyncio.to_thread(service.result, turn)
            if result.status == "waiting":
                break
        yield encode(await asyncio.to_thread(_snapshot, thread, {}))
        yield encode(ending_of(result, thread.name, run_id))
    except (Cut, StoreError, UnknownRun):
        yield "".join(map(encode, translator.close() if translator else ()))
        message = "The stream was cut short. The run goes on: connect again."
        yield encode(core.RunErrorEvent(message=message, code="disconnected"))


def _translator(thread: Thread, run_id: str, after: int) -> Translator:
    first, *rest = thread.service.store.read(run_stream(run_id), limit=max(after, 1))
    narrator = Narrator(first)
    for record in rest:
        narrator.add(record)
    return Translator(narrator)


def _snapshot(thread: Thread, to_come: dict[str, int]) -> core.MessagesSnapshotEvent:
    """Without what the stream is about to tell."""
    messages = thread.service.client.messages(thread.name, MESSAGES_IN_A_SNAPSHOT, True)
    known = (
        it for it in messages if it.role == "user" or it.seq <= to_come.get(it.run_id or "", it.seq)
    )
    return core.MessagesSnapshotEvent(messages=list(map(thread.shown, known)))
