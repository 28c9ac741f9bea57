"""Many runs of one agent. Done again, a batch finishes what is left and repeats nothing."""

import io
import json
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from itertools import count, islice
from pathlib import Path
from queue import SimpleQueue
from typing import IO, TYPE_CHECKING, Any, TypeVar

from steadrun.errors import SetupError
from steadrun.events.transcript import digest_of
from steadrun.inputs import bulk_file, read_line, require_within
from steadrun.projections.result import Result
from steadrun.runtime import opening
from steadrun.runtime.control import Control
from steadrun.runtime.handle import RunHandle, on_rest_of
from steadrun.runtime.refs import AgentOrRef

if TYPE_CHECKING:
    from steadrun.runtime.remote import RemoteControl

T = TypeVar("T")

MAX_ITEMS = 1_000_000
MAX_LINE_CHARACTERS = 50_000_000
"""Room for the longest prompt with each character written as an escape."""


@dataclass(frozen=True)
class Item:
    prompt: str
    id: str | None
    place: str
    """Where it came from, for messages."""


def items_in_file(path: Path) -> list[Item]:
    try:
        with bulk_file(path) as file:
            lines = _within_limit(_filled_lines(io.TextIOWrapper(file, "utf-8-sig"), path))
    except UnicodeDecodeError as error:
        raise SetupError(f"cannot read {path} as UTF-8 text: {error}") from None
    return [_item(_parsed(line, place), place) for place, line in lines]


def items_of(entries: Iterable[str | Mapping[str, Any]]) -> list[Item]:
    return [
        _item({"prompt": entry} if isinstance(entry, str) else entry, f"item {number}")
        for number, entry in enumerate(_within_limit(entries), 1)
    ]


def _within_limit(entries: Iterable[T]) -> list[T]:
    taken = list(islice(entries, MAX_ITEMS + 1))
    require_within(MAX_ITEMS, len(taken), "the batch", "prompts")
    return taken


def _filled_lines(text: IO[str], path: Path) -> Iterator[tuple[str, str]]:
    for number in count(1):
        place = f"{path}, line {number}"
        if not (line := read_line(text, MAX_LINE_CHARACTERS, place)):
            return
        if line := line.strip():
            yield place, line


def _parsed(line: str, place: str) -> object:
    try:
        return json.loads(line)
    except json.JSONDecodeError as error:
        raise SetupError(f"{place} is not JSON: {error.msg}") from None
    except RecursionError:
        raise SetupError(f"{place} nests too deeply to be read") from None
    except ValueError:
        raise SetupError(f"{place} holds a number that is too long to be read") from None


def _item(entry: object, place: str) -> Item:
    if not isinstance(entry, Mapping):
        raise SetupError(f'{place} must be an object, such as {{"prompt": "..."}}')
    fields: dict[str, Any] = {}
    for key, value in entry.items():
        name = str(key).strip().lower()
        if name in ("prompt", "id") and fields.setdefault(name, value) != value:
            raise SetupError(f"{place} gives {name!r} twice")
    if "prompt" not in fields:
        raise SetupError(f'{place} has no "prompt"')
    run_id = str(fields["id"]) if type(fields.get("id")) is int else fields.get("id")
    try:
        opening.check_prompt(fields["prompt"])
        if run_id is not None:
            opening.checked_id(run_id)
    except SetupError as error:
        raise SetupError(f"{place}: {error}") from None
    return Item(fields["prompt"], run_id, place)


class Batch:
    """Checks every item when it is made, so that a bad one stops the batch before it starts."""

    def __init__(
        self,
        control: "Control | RemoteControl",
        agent: AgentOrRef,
        items: list[Item],
        model: str | None,
    ) -> None:
        self._control, self._model = control, model
        self._prepared = control.prepare(agent, model)
        self._runs: dict[str, Item] = {}
        self.running: set[RunHandle] = set()
        occurrences: Counter[str] = Counter()
        for item in items:
            occurrences[item.prompt] += item.id is None
            run_id = item.id or self._derived_id(item.prompt, occurrences[item.prompt])
            if run_id in self._runs:
                raise SetupError(
                    f"{item.place} repeats the id {run_id!r} of {self._runs[run_id].place}"
                )
            opening.existing_run(control.store, run_id, item.prompt)
            self._runs[run_id] = item

    def _derived_id(self, prompt: str, occurrence: int) -> str:
        parts = [*self._prepared.identity, prompt, occurrence]
        return f"b{digest_of(json.dumps(parts).encode()).hex()[:20]}"

    def results(
        self, concurrency: int | None, on_rest: Callable[[Result], object] = lambda _: None
    ) -> Iterator[Result]:
        """Yield the results in the items' order. `on_rest` is told in the order they come."""
        width = self._control.settings.model_concurrency if concurrency is None else concurrency
        if width < 1:
            raise SetupError("concurrency must be at least 1")
        unstarted = iter(self._runs.items())
        rested: SimpleQueue[RunHandle] = SimpleQueue()
        running = self.running
        results: dict[str, Result] = {}
        for wanted in self._runs:
            while wanted not in results:
                for run_id, item in islice(unstarted, width - len(running)):
                    handle = self._control.start(
                        self._prepared.agent, item.prompt, run_id, model=self._model
                    )
                    running.add(handle)
                    on_rest_of(handle, rested.put)
                running.remove(handle := rested.get())
                results[handle.run_id] = handle.result()
                on_rest(results[handle.run_id])
            yield results.pop(wanted)
