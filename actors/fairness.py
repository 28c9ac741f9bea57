"""Which queued run gets the next place: one of the tenant that holds the fewest."""

from collections import Counter
from collections.abc import Iterable, Mapping
from itertools import count

from steadrun.actors.pool import Member, Ticket


class Rota:
    def __init__(self) -> None:
        self._clock = count(1)
        self._served_at: dict[str, int] = {}

    def served(self, ticket: Ticket) -> None:
        self._served_at[ticket.tenant] = next(self._clock)

    def ordered(
        self, queue: Mapping[str, Ticket], members: Iterable[Member]
    ) -> Iterable[tuple[str, Ticket]]:
        """A tenant's own runs keep their order. Among equals, the one served longest ago leads."""
        if len({ticket.tenant for ticket in queue.values()}) < 2:
            return queue.items()
        held = Counter(ticket.tenant for member in members for ticket in member.tickets.values())
        ranks = {}
        for key, ticket in queue.items():
            ranks[key] = held[ticket.tenant], self._served_at.get(ticket.tenant, 0)
            held[ticket.tenant] += 1
        return sorted(queue.items(), key=lambda item: ranks[item[0]])
