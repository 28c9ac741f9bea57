"""Many runs of one agent. Done again, a batch finishes what is left and repeats nothing."""

import json
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cache, partial
from itertools import islice
from pathlib import Path
from queue import SimpleQueue
from typing import Any, TypeVar, cast

from steadrun.errors import Refused, SetupError
from steadrun.events.transcript import digest_of
from steadrun.inputs import fields_in, json_lines, require_within, text_file
from steadrun.profiles.documents import nearest
from steadrun.projections.result import Result
from steadrun.runtime import starting
from steadrun.runtime.client import RunClient
from steadrun.runtime.handle import RunHandle, on_rest_of
from steadrun.runtime.refs import AgentOrRef, Prepared
from steadrun.runtime.starting import RunOptions

T = TypeVar("T")

FIELDS = ("prompt", "id", *RunOptions.__annotations__)
MAX_ITEMS = 1_000_000


@dataclass(frozen=True)
class Item:
    prompt: str
    id: str | None
    options: RunOptions
    place: str
    """Where it came from, for messages."""


def items_in_file(path: Path) -> list[Item]:
    with text_file(path) as text:
        entries = _within_limit(json_lines(text, path))
    return [_item(entry, place, path.parent) for place, entry in entries]


def items_of(entries: Iterable[str | Mapping[str, Any]]) -> list[Item]:
    return [
        _item({"prompt": entry} if isinstance(entry, str) else entry, f"item {number}", Path())
        for number, entry in enumerate(_within_limit(entries), 1)
    ]


def _within_limit(entries: Iterable[T]) -> list[T]:
    taken = list(islice(entries, MAX_ITEMS + 1))
    require_within(MAX_ITEMS, len(taken), "the batch", "prompts")
    return taken


def _item(entry: object, place: str, folder: Path) -> Item:
    fields = fields_in(entry, place)
    if "prompt" not in fields:
        raise SetupError(f'{place} has no "prompt"')
    for name in fields.keys() - FIELDS:
        raise SetupError(f"{place} has the unknown field {name!r}: {nearest(name, FIELDS)}")
    prompt, run_id = fields.pop("prompt"), fields.pop("id", None)
    run_id = str(run_id) if type(run_id) is int else run_id
    options = cast(RunOptions, {name: value for name, value in fields.items() if value is not None})
    try:
        if files := options.get("attachments"):
            options["attachments"] = _located(files, folder)
        options = starting.checked_start(prompt, options)
        if run_id is not None:
            starting.checked_id(run_id)
    except SetupError as error:
        raise SetupError(f"{place}: {error}") from None
    return Item(prompt, run_id, options, place)


def _located(files: object, folder: Path) -> list[Path | bytes]:
    listed: list[Any] = list(files) if isinstance(files, (list, tuple)) else [files]
    if not all(isinstance(file, (str, bytes, Path)) for file in listed):
        raise SetupError("attachments must be a list of paths")
    return [
        file if isinstance(file, bytes) else folder / Path(file).expanduser() for file in listed
    ]


class Batch:
    """Checks every item when it is made, so that a bad one stops the batch before it starts."""

    def __init__(
        self,
        client: RunClient,
        agent: AgentOrRef,
        items: list[Item],
        model: str | None,
    ) -> None:
        self._client, self._agent = client, client.prepare(agent, model).agent
        self._prepared = cache(partial(client.prepare, self._agent))
        self._runs: dict[str, Item] = {}
        self.running: set[RunHandle] = set()
        self._occurrences: Counter[str] = Counter()
        sessions: dict[str, Item] = {}
        for item in items:
            own = item.options
            item = replace(item, options=RunOptions(model=model) | own)
            try:
                run_id = self._checked_id(item, own)
            except (SetupError, Refused) as error:
                raise type(error)(f"{item.place}: {error}") from None
            if (twin := self._runs.setdefault(run_id, item)) is not item:
                raise SetupError(f"{item.place} repeats the id {run_id!r} of {twin.place}")
            if (name := own.get("session")) and sessions.setdefault(name, item) is not item:
                raise SetupError(
                    f"{item.place} repeats the session of {sessions[name].place}, "
                    "and the runs of a batch go side by side"
                )

    def _checked_id(self, item: Item, own: RunOptions) -> str:
        """Return the id of a new run, or of one that this very agent made for this very request."""
        prepared = self._prepared(item.options.get("model"), own.get("skill"))
        asked = starting.Asked(
            prepared.name, item.prompt, item.options, starting.attachments_of(own)
        )
        run_id = item.id or self._derived_id(prepared, asked, own)
        earlier = self._client.existing(run_id, asked)
        if earlier is None or earlier.setup.started.profile.fingerprint == prepared.fingerprint:
            return run_id
        if item.id is None and prepared.only_reads and earlier.setup.started.profile.only_reads:
            return f"{run_id}-{prepared.fingerprint[:8]}"
        raise Refused(
            f"run {run_id} was made by the agent as it was before a change. To run it again, "
            f"writes included, give {'it another id' if item.id else 'the agent another name'}"
        )

    def _derived_id(self, prepared: Prepared, asked: starting.Asked, own: RunOptions) -> str:
        named = {k: v for k, v in own.items() if k not in ("attachments", "model", "traceparent")}
        extras = [*sorted(named.items()), *(file.data for file in asked.attachments)]
        request = digest_of(json.dumps([*prepared.identity, asked.prompt, extras]).encode()).hex()
        self._occurrences[request] += 1
        parts = [*prepared.identity, asked.prompt, self._occurrences[request], *extras]
        return f"b{digest_of(json.dumps(parts).encode()).hex()[:20]}"

    def submitted(self) -> Iterator[Result]:
        """Record each run for workers to take, and yield it as it stands."""
        for run_id, item in self._runs.items():
            yield self._client.submit(self._agent, item.prompt, run_id, **item.options)

    def results(
        self, concurrency: int | None, on_rest: Callable[[Result], object] = lambda _: None
    ) -> Iterator[Result]:
        """Yield the results in the items' order. `on_rest` is told in the order they come."""
        width = self._client.settings.model_concurrency if concurrency is None else concurrency
        if width < 1:
            raise SetupError("concurrency must be at least 1")
        unstarted = iter(self._runs.items())
        rested: SimpleQueue[RunHandle] = SimpleQueue()
        running = self.running
        results: dict[str, Result] = {}
        for wanted in self._runs:
            while wanted not in results:
                for run_id, item in islice(unstarted, width - len(running)):
                    handle = self._client.start(self._agent, item.prompt, run_id, **item.options)
                    running.add(handle)
                    on_rest_of(handle, rested.put)
                running.remove(handle := rested.get())
                results[handle.run_id] = handle.result()
                on_rest(results[handle.run_id])
            yield results.pop(wanted)
