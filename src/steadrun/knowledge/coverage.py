"""What a run's tree left unread of the files that it was given."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

from steadrun.events.store import Store
from steadrun.projections.files import Sighting, sightings_in
from steadrun.projections.runs import load_run
from steadrun.tools.project import Project


def unread(store: Store, run_id: str, project: Project, files: Iterable[str]) -> dict[str, str]:
    """Return, by file, `all` or ranges of lines such as `1-40, 705-end`."""
    seen: dict[str, list[Sighting]] = defaultdict(list)
    for path, sighting in _sightings(store, run_id):
        seen[path].append(sighting)
    left = {path: _gaps(seen[path]) for path in files if _has_text(project, path)}
    return {path: gaps for path, gaps in left.items() if gaps}


def _has_text(project: Project, path: str) -> bool:
    return (real := project.root / path).exists() and real.stat().st_size > 0


def _sightings(store: Store, run_id: str) -> Iterator[tuple[str, Sighting]]:
    state = load_run(store, run_id)
    for call in state.past:
        yield from sightings_in(call.facts).items()
    for child in state.children.values():
        yield from _sightings(store, child.run_id)


def _gaps(sightings: list[Sighting]) -> str:
    gaps, line = [], 1
    for read in sorted((it for it in sightings if it.end), key=lambda it: it.start):
        gaps += [f"{line}-{read.start - 1}"] if read.start > line else []
        line = max(line, read.end + 1)
    if not any(it.to_the_end for it in sightings):
        gaps.append("all" if line == 1 else f"{line}-end")
    return ", ".join(gaps)
