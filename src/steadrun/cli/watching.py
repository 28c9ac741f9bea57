"""Showing a run while it works."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Annotated, Self

import typer
from pydantic_core import to_json
from rich.live import Live
from rich.spinner import Spinner
from rich.text import Text

from steadrun.cli import describe
from steadrun.cli.options import Run, runtime_for
from steadrun.cli.output import say, stderr, write
from steadrun.events import run
from steadrun.events.base import Record
from steadrun.events.conversation import MessageReceived
from steadrun.events.tree import root_of
from steadrun.projections.result import Result
from steadrun.runtime.handle import RunHandle, resume_command, wait_for
from steadrun.scheduler.text import TextDelta


def watch_run(
    run: Run, after: Annotated[int, typer.Option(min=0, help="Begin after this event.")] = 0
) -> None:
    """Show a run's text as it comes, whichever process has the run."""
    with runtime_for(run) as runtime, _Screen(run, show_text=True) as screen:
        for update in (handle := runtime.watch(run, after)):
            screen.show(update)
        result = handle.result()
    say("\n".join(describe.standing(result)))


def watch(handle: RunHandle, show_text: bool, show_output: bool, spins: bool = True) -> Result:
    """Wait for the run, with its steps on a terminal. On Ctrl-C, say how to resume it."""
    screen = _Screen(handle.run_id, show_text, spins)
    with offering_to_resume(handle), screen:
        if show_text or stderr.is_terminal:
            for update in handle:
                screen.show(update)
        result = wait_for(handle)
    if show_output and isinstance(result.output, str):
        if result.output != screen.latest_text:
            write(result.output)
    elif show_output and result.output is not None and not screen.latest_text:
        write(to_json(result.output, indent=2).decode())
    return result


@contextmanager
def offering_to_resume(handle: RunHandle) -> Iterator[None]:
    try:
        yield
    except KeyboardInterrupt:
        command = resume_command(handle.run_id, handle.tenant)
        say(f"Interrupted. The run is saved. Carry it on with: {command}")
        raise


class _Screen:
    def __init__(self, run_id: str, show_text: bool, spins: bool = True) -> None:
        self._run_id, self._show_text, self._spins = run_id, show_text, spins
        self._spinner = Spinner("dots")
        self._live = Live(
            self._spinner, console=stderr, transient=True, redirect_stdout=sys.stdout.isatty()
        )
        self._mid_reply = False
        self._owned: set[str] = set()
        self.latest_text = ""

    def __enter__(self) -> Self:
        self._spin("starting")
        return self

    def __exit__(self, *_: object) -> None:
        self._end_reply()
        self._live.stop()

    def show(self, update: Record | TextDelta) -> None:
        if not self._spins and root_of(update.run_id) != root_of(self._run_id):
            return  # A chat has shown the turn that this one steers.
        if isinstance(update, TextDelta):
            if self._show_text and update.answers:
                self._write(update)
            return
        event = update.event
        if isinstance(event, MessageReceived):
            return
        if update.run_id == self._run_id or stderr.is_terminal:
            self._end_reply()
        line = describe.step(event)
        if isinstance(event, run.RunClaimed):
            line = "its actor died, and another took over" if update.stream in self._owned else None
            self._owned.add(update.stream)
        elif isinstance(event, (run.RunParked, run.RunReleased)):
            self._owned.discard(update.stream)
        if line and stderr.is_terminal:
            child = update.run_id.removeprefix(self._run_id)
            say(f"  {child} {line}" if child else f"  {line}", "dim")
        if not isinstance(event, run.RunStarted):
            self._spin("asking the model" if isinstance(event, run.ModelRequested) else "working")

    def _write(self, delta: TextDelta) -> None:
        self._live.stop()
        if delta.offset == 0 and self._mid_reply:
            self._end_reply()
            say("(that reply broke off, and this one replaces it)", "dim")
        self.latest_text = self.latest_text[: delta.offset] + delta.text
        self._mid_reply = True
        write(delta.text, end="")

    def _end_reply(self) -> None:
        if self._mid_reply:
            self._mid_reply = False
            write("")

    def _spin(self, doing: str) -> None:
        if stderr.is_terminal and self._spins:
            self._spinner.update(text=Text(doing, "dim"))
            self._live.start()
