"""A child's first event, which for a trial is filled in from its case."""

from steadrun.errors import Unreadable
from steadrun.events.evaluation import CaseListed, Recording, evaluation_stream
from steadrun.events.run import RunStarted
from steadrun.events.store import Store
from steadrun.events.tree import ChildStarted
from steadrun.kernel.children import first_event
from steadrun.projections.state import RunState


def opening_of(store: Store, parent: RunState, child: ChildStarted) -> RunStarted:
    started = first_event(parent, child)
    if child.case is None:
        return started
    listed = listed_case(store, parent.root_id, child.case)
    case = listed.case
    recording = Recording(
        calls=case.calls, live=listed.live, signals=case.signals, recalled=case.recalled
    )
    profile = (listed.profile or started.profile).model_copy(update={"budget": child.budget})
    own = {
        "prompt": listed.prompt or case.prompt,
        "profile": profile,
        "preface": case.history,
        "variables": listed.variables,
        "authored": listed.authored,
        "recording": recording,
        "case": case.id,
        "case_source": case.source,
    }
    kept = {name: getattr(case, name) for name in ("attachments", "sender", "tags", "skill")}
    return started.model_copy(update=own | kept | {"speaker": case.speaker})


def listed_case(store: Store, evaluation: str, number: int) -> CaseListed:
    for record in store.read(evaluation_stream(evaluation), number - 1, 1):
        if isinstance(record.event, CaseListed):
            return record.event
    raise Unreadable(f"evaluation {evaluation} has lost its case {number}: evaluate again")
