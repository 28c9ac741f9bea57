"""What stands in a run's stream once its content is erased. Every event keeps its place."""

from collections.abc import Sequence
from dataclasses import replace
from typing import ClassVar

from steadrun.events.base import Event, Record
from steadrun.events.profile import Profile
from steadrun.events.run import Ending, Origin, RunEnded, RunStarted

ERASED = "erased"


class RunErased(RunStarted):
    """Replaces the start, and keeps only what ties the run to others. The stream still folds."""

    kind: ClassVar = "run_erased"


class Erased(Event):
    kind: ClassVar = "erased"


def erased_ending(status: Ending) -> RunEnded:
    return RunEnded(status=status, reason=ERASED, output="This run was erased.")


def blanked(records: Sequence[Record]) -> list[Record]:
    return [replace(record, event=_blank(record.event)) for record in records]


def _blank(event: Event) -> Event:
    match event:
        case RunStarted():
            return RunErased(
                prompt=f"[{ERASED}]",
                profile=Profile(name=event.profile.name, model=event.profile.model),
                origin=Origin(ref=None, cwd=""),
                kernel=event.kernel,
                session=event.session,
                follows=event.follows,
                lineage=event.lineage,
            )
        case RunEnded():
            return erased_ending(event.status)
    return Erased()
