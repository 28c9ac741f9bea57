"""Setting a tenant's allowance."""

from contextlib import suppress
from typing import Any, Self

from pydantic import Field, ValidationError, field_validator

from steadrun.errors import SetupError, explain
from steadrun.events.allowance import ALLOWANCE_STREAM, AllowanceSet, Period
from steadrun.events.base import Record, Value
from steadrun.events.spending import Cost
from steadrun.events.store import Conflict, Store
from steadrun.projections import index
from steadrun.projections.allowance import Allowance, Standing, period_of, standing_of


class AllowanceLimits(Value):
    """With neither limit, there is no allowance."""

    tokens: int | None = Field(default=None, ge=0, le=10**15)
    usd: float | None = Field(default=None, ge=0, le=10**12)
    per: Period | None = Field(default="month", description="In UTC. Null is never renewed.")

    @classmethod
    def of(cls, **fields: object) -> Self:
        try:
            return cls.model_validate(fields)
        except ValidationError as error:
            raise SetupError(f"the allowance: {explain(error)}") from None

    @field_validator("per", mode="before")
    @classmethod
    def _in_any_case(cls, per: object) -> object:
        return per.strip().lower() if isinstance(per, str) else per


def set_allowance(store: Store, limits: AllowanceLimits) -> Allowance | None:
    """Setting it again as it is changes nothing, so a program may do so at each start."""
    while True:
        standing = standing_of(store)
        if standing and all(getattr(standing.limits, name) == it for name, it in limits):
            return standing.shown()
        seq, after = (standing.last.seq + 1, standing.last.id) if standing else (1, None)
        fields = dict(limits) | _totals(store, standing, limits) | {"definition": seq}
        event = AllowanceSet.model_validate(fields)
        with suppress(Conflict):
            store.append([Record.new(ALLOWANCE_STREAM, seq, event, after, store.now())])


def _totals(store: Store, standing: Standing | None, limits: AllowanceLimits) -> dict[str, Any]:
    """What the period has used counts, also if no allowance was keeping track of it."""
    totals = standing.totals() if standing else {"oldest": 1}
    if standing and standing.is_limited and standing.limits.per == limits.per:
        return totals
    began, _ = period_of(limits.per, store.now())
    tokens, usd = index.spent_since(store, began)
    return totals | {"began": began, "spent": Cost(tokens=tokens, usd=usd)}
