"""What an agent's policies let its commands do beyond the defaults."""

from collections.abc import Iterable
from dataclasses import dataclass


@dataclass(frozen=True)
class Mount:
    path: str
    writable: bool = False


@dataclass(frozen=True)
class Terms:
    allowed: tuple[str, ...] = ()
    """Patterns of commands that need no approval."""
    mounts: tuple[Mount, ...] = ()
    variables: tuple[tuple[str, str | None], ...] = ()
    """None takes the value from the environment."""
    network: bool = False


def together(several: Iterable[Terms]) -> Terms:
    every = list(several)
    return Terms(
        tuple(pattern for terms in every for pattern in terms.allowed),
        tuple(mount for terms in every for mount in terms.mounts),
        tuple(variable for terms in every for variable in terms.variables),
        any(terms.network for terms in every),
    )
