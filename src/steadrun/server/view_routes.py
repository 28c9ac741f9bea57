"""The routes that the console reads, beside the API's own."""

import time
from datetime import UTC, datetime
from typing import Annotated, Any

from fastapi import Path, Query
from pydantic import BaseModel

from steadrun.authored import registry
from steadrun.projections import index
from steadrun.projections.comparison import Comparison, compare
from steadrun.projections.memory import persistent
from steadrun.projections.result import Status
from steadrun.projections.views import RunView, view_of
from steadrun.providers.provider import ProviderStatus
from steadrun.runtime.starting import check_name
from steadrun.runtime.time_travel import Moment, moment_of
from steadrun.server.callers import ADMINISTER
from steadrun.server.routes import LAST_SEQ, Limit, Offset, RunId, Served, Where
from steadrun.server.routing import routes

Words = Annotated[str, Query(max_length=200)]

router = routes()


@router.get("/listings")
def listings(
    service: Served,
    where: Where,
    status: Status | None = None,
    q: Words = "",
    limit: Limit = 100,
    offset: Offset = 0,
) -> list[index.Listing]:
    """A page of results, each with its agent, prompt and times. `q` searches those and the id."""
    return service.client.listings(status, limit, offset, where.model_copy(update={"text": q}))


class Inbox(BaseModel):
    calls: int
    """All that wait, on every page."""
    runs: list[index.Listing]


@router.get("/inbox")
def inbox(service: Served, limit: Limit = 100, offset: Offset = 0) -> Inbox:
    """A page of the roots that wait for a person, oldest first."""
    calls, runs = index.inbox(service.store, limit, offset)
    return Inbox(calls=calls, runs=runs)


@router.get("/runs/{id}/view")
def view(
    service: Served,
    run_id: RunId,
    before: Annotated[int | None, Query(ge=1, le=LAST_SEQ)] = None,
) -> RunView:
    """A run's page: its latest entries, or those before an event."""
    records, state = service.logs.of(service.store, run_id)
    return view_of(service.store, records, state, before)


@router.get("/runs/{id}/at/{seq}")
def moment(service: Served, run_id: RunId, seq: Annotated[int, Path(ge=1, le=LAST_SEQ)]) -> Moment:
    """The state, the memory and the latest request, as they were at an event."""
    return moment_of(service.store, run_id, seq)


@router.get("/diff")
def diff(service: Served, a: str, b: str) -> Comparison:
    """Two runs, from where they part."""
    return compare(service.store, a, b)


@router.get("/providers")
def providers(service: Served) -> list[ProviderStatus]:
    """The queue, cooldown and breaker of each endpoint that this server has called.

    All tenants share them, so only the administrator is told of any.
    """
    return service.client.backend.providers() if service.caller.may(ADMINISTER) else []


@router.get("/memory")
def memory(
    service: Served, namespace: Words = "", q: Words = "", limit: Limit = 100
) -> list[dict[str, Any]]:
    """A namespace's entries: the newest, or those that match."""
    check_name("the namespace", name := namespace or service.client.settings.memory_namespace)
    store, now = service.store, time.time()
    if q.strip():
        return [
            one.entry.to_dict(now)
            for one in persistent.recall(store, name, store.scrub.text(q), now, limit=limit)
        ]
    return [entry.to_dict(now) for entry in persistent.list_entries(store, name, now, limit)]


@router.get("/tools")
def tools(service: Served) -> list[dict[str, Any]]:
    """The authored tools, with their revisions and the grants in force."""
    now = datetime.now(UTC)
    return [
        {
            "name": entry.current.definition.name,
            "description": entry.current.definition.description,
            "revisions": [
                {
                    "revision": revision.id,
                    "current": revision is entry.current,
                    "installed_at": revision.at,
                    "code": revision.definition.code,
                    "grants": [
                        grant.model_dump(mode="json") for grant in revision.grants_at(now).values()
                    ],
                }
                for revision in entry.revisions.values()
            ],
        }
        for entry in registry.entries(service.store)
    ]
