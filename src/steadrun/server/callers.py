"""Who makes a request, and what they may do."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from typing import Any

from steadrun.runtime.deciding import Forbidden
from steadrun.runtime.starting import check_name
from steadrun.runtime.tokens import ADMINISTRATOR, RIGHTS, rights_in
from steadrun.tenancy import DEFAULT_TENANT, checked_tenant

ADMINISTER = "administer"
"""The right of the server's own token, which no other can be given."""
CALLER = "steadrun.caller"
"""Where the gate puts one, in a request's scope."""


@dataclass(frozen=True)
class Caller:
    name: str
    """Signs their decisions."""
    tenant: str = DEFAULT_TENANT
    can: Collection[str] = RIGHTS
    sender: str | None = None
    variables: Any = None
    tags: Mapping[str, str] | None = None
    """The last three go to each run that they start, whatever the request says."""

    def __post_init__(self) -> None:
        check_name("a caller's name", self.name)
        checked_tenant(self.tenant)
        object.__setattr__(self, "can", rights_in(self.can))

    def may(self, right: str) -> bool:
        return right in self.can

    def require(self, right: str) -> None:
        if not self.may(right):
            raise Forbidden(f"{self.name} does not have the right to {right}")

    def signature(self, by: str | None) -> str:
        if by not in (None, self.name) and not self.may(ADMINISTER):
            raise Forbidden(f"{self.name} cannot sign as someone else: leave `by` out")
        return by or self.name


@dataclass(frozen=True)
class Administrator(Caller):
    name: str = ADMINISTRATOR
    chose_a_tenant: bool = False

    def may(self, right: str) -> bool:
        return True


@dataclass(frozen=True)
class TokenHolder(Caller):
    is_valid: Callable[[], bool] = field(kw_only=True)
    """Asked again during a long answer, so that revoking a token ends that too."""
