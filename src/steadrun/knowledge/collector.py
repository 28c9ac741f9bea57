"""The collector: what one piece of work gathered, over all the runs that shared it."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby

from steadrun.events.knowledge import Citation
from steadrun.events.memory import FACTS_KEY, MemoryFacts, NotedFinding
from steadrun.events.store import Store
from steadrun.events.strategies import PipelineSpec
from steadrun.events.tree import is_child
from steadrun.knowledge.ledger import Evidence, entries_of
from steadrun.projections.past import PastCall
from steadrun.projections.runs import load_run
from steadrun.projections.state import RunState

SNIPPET_LINES, SNIPPETS_PER_FILE, SNIPPET_CHARACTERS = 30, 3, 32_000
CITATIONS = "citations"


@dataclass(frozen=True)
class Finding:
    noted: NotedFinding
    citations: tuple[Citation, ...]


@dataclass(frozen=True)
class Collection:
    runs: tuple[RunState, ...]
    """Oldest first. Where two have an entry of one label, the later one's is meant."""

    @cached_property
    def calls(self) -> list[PastCall]:
        return [call for run in self.runs for call in reversed(list(run.past))]

    @cached_property
    def entries(self) -> list[Evidence]:
        return [entry for run in self.runs for entry in entries_of(run.past)]

    @cached_property
    def findings(self) -> list[Finding]:
        facts = (
            (MemoryFacts.model_validate(c.facts[FACTS_KEY]), c)
            for c in self.calls
            if FACTS_KEY in c.facts
        )
        return [Finding(fact.noted, citations_of(call)) for fact, call in facts if fact.noted]

    @property
    def files(self) -> list[str]:
        return list(dict.fromkeys(path for entry in self.entries for path in entry.lines))

    @cached_property
    def snippets(self) -> list[Citation]:
        kept: dict[str, list[Citation]] = {}
        room = SNIPPET_CHARACTERS
        for snippet in (snippet for entry in self.entries for snippet in _stretches(entry)):
            ours = kept.setdefault(snippet.path, [])
            if len(ours) < SNIPPETS_PER_FILE and snippet not in ours and len(snippet.text) <= room:
                ours.append(snippet)
                room -= len(snippet.text)
        return [snippet for snippets in kept.values() for snippet in snippets]

    @property
    def exploration(self) -> list[str]:
        """A line for each entry, which says so if it found nothing."""
        return [
            f"{entry.label} {entry.call.tool} "
            + " ".join(map(str, entry.call.arguments.values()))[:100]
            + (" (nothing found)" if entry.is_empty else "")
            for entry in self.entries
        ]

    @property
    def graph_facts(self) -> list[str]:
        return [
            e.call.output for e in self.entries if e.call.tool == "graph_query" and not e.is_empty
        ]


def citations_of(call: PastCall) -> tuple[Citation, ...]:
    cited = call.facts.get(CITATIONS)
    return tuple(map(Citation.model_validate, cited)) if isinstance(cited, list) else ()


def attempt_of(store: Store, state: RunState) -> Collection:
    """A stage's run, with those of the same stage that it continues."""
    runs = [state]
    while (started := runs[0].setup.started).follows and is_child(started.follows):
        runs.insert(0, load_run(store, started.follows))
    return Collection(tuple(runs))


def within_reach(store: Store, state: RunState) -> Collection:
    """What a run may cite: its own evidence, and that of its pipeline's earlier stages."""
    lineage = state.setup.started.lineage
    parent = load_run(store, lineage.parent) if lineage else None
    if parent is None or not isinstance(parent.profile.strategy, PipelineSpec):
        return Collection((state,))
    earlier = (load_run(store, child.run_id) for child in parent.children.values() if child.ended)
    return Collection((*(run for run in earlier if run.run_id != state.run_id), state))


def _stretches(entry: Evidence) -> Iterator[Citation]:
    for path, lines in entry.lines.items():
        for _, stretch in groupby(enumerate(sorted(lines)), lambda pair: pair[1] - pair[0]):
            numbers = [number for _, number in stretch][:SNIPPET_LINES]
            text = "\n".join(lines[number] for number in numbers)
            yield Citation(path=path, start=numbers[0], end=numbers[-1], text=text)
