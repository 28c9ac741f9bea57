"""The routes about the caller and their tenant."""

from pydantic import BaseModel

from steadrun.projections.allowance import Allowance
from steadrun.runtime.allowances import AllowanceLimits
from steadrun.server.callers import ADMINISTER
from steadrun.server.routes import Served
from steadrun.server.routing import routes

router = routes()


class Identity(BaseModel):
    name: str
    tenant: str
    can: list[str]


@router.get("/caller")
def caller(service: Served) -> Identity:
    """Who the server takes the caller for."""
    who = service.caller
    can = [*who.can, *[ADMINISTER] * who.may(ADMINISTER)]
    return Identity(name=who.name, tenant=who.tenant, can=can)


@router.get("/tenants")
def tenants(service: Served) -> list[str]:
    """For the administrator all that hold anything, and for others their own."""
    return service.client.tenants() if service.caller.may(ADMINISTER) else [service.caller.tenant]


@router.get("/allowance")
def allowance(service: Served) -> Allowance | None:
    """The tenant's limits, with what is spent and reserved."""
    return service.client.allowance()


@router.put("/allowance")
def set_allowance(service: Served, body: AllowanceLimits) -> Allowance | None:
    """Cap what all the tenant's runs may spend in a period."""
    return service.client.set_allowance(body)
