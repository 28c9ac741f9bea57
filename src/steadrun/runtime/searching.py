"""How callers choose runs, for a list or a sum."""

from collections.abc import Iterable, Mapping
from datetime import date, datetime
from typing import TypedDict

from pydantic import ValidationError

from steadrun.durations import Duration, moment_in
from steadrun.errors import SetupError, explain
from steadrun.projections.filters import Filter
from steadrun.runtime.starting import checked_tags


class Search(TypedDict, total=False):
    tags: Mapping[str, str] | None
    agent: str | None
    session: str | None
    since: date | Duration | None
    until: date | Duration | None
    roots: bool


def filter_of(search: Search, now: datetime) -> Filter:
    fields = {name: value for name, value in search.items() if value is not None}
    for name in fields.keys() - Search.__annotations__.keys():
        raise TypeError(f"runs cannot be chosen by {name!r}")
    fields |= {
        name: moment_in(fields[name], name, now) for name in fields.keys() & {"since", "until"}
    }
    try:
        return Filter.model_validate(fields | {"tags": checked_tags(fields.get("tags", {}))})
    except ValidationError as error:
        raise SetupError(explain(error)) from None


def tags_in(pairs: Iterable[str] | None) -> dict[str, str]:
    """Read KEY=VALUE."""
    tags: dict[str, str] = {}
    for pair in pairs or ():
        key, mark, value = map(str.strip, pair.partition("="))
        if not mark:
            raise SetupError(f"a tag is written KEY=VALUE, and not {pair[:50]!r}")
        if tags.setdefault(key, value) != value:
            raise SetupError(f"the tag {key[:50]!r} is given twice")
    return tags
