"""The agents that a run can be handed to, and the policies that follow it to each."""

from collections.abc import Iterator

from steadrun.errors import SetupError
from steadrun.profiles.blueprint import Blueprint, Handoff
from steadrun.profiles.documents import nearest
from steadrun.profiles.strategies import Single

MAX_AGENTS = 100


def takers_of(entry: Blueprint) -> dict[str, Blueprint]:
    """Each gets the policies of all that lead to it, and the entry's gate and shape if need be."""
    agents, unvisited = {entry.name: entry}, [entry]
    while unvisited:
        for taker in (tool.agent for tool in _handoffs(unvisited.pop()) if tool.agent):
            if taker.name not in agents:
                agents[taker.name] = taker
                unvisited.append(taker)
            elif agents[taker.name] is not taker:
                raise SetupError(
                    f"two agents in the hand-offs of {entry.name!r} are named {taker.name!r}"
                )
    if len(agents) > MAX_AGENTS:
        raise SetupError(f"the hand-offs of {entry.name!r} reach over {MAX_AGENTS} agents")
    leads = {name: {str(it.spec.handoff) for it in _handoffs(one)} for name, one in agents.items()}
    for name, agent in agents.items():
        for unknown in sorted(leads[name] - agents.keys()):
            raise SetupError(
                f"{name!r} hands off to {unknown!r}, which {entry.name!r} does not reach by "
                f"as_handoff: {nearest(unknown, agents)}"
            )
        is_plain = isinstance(agent.strategy, Single) and not agent._wiring()
        if (leads[name] or agent is not entry) and not is_plain:
            raise SetupError(f"{name!r} is in a hand-off, which needs a single loop: use as_tool")
    return {
        name: _taking_over(
            agent, entry, [agents[it] for it in _leading_to(name, entry.name, leads)]
        )
        for name, agent in agents.items()
        if agent is not entry
    }


def _handoffs(agent: Blueprint) -> Iterator[Handoff]:
    return (tool for tool in agent.tools if isinstance(tool, Handoff))


def _leading_to(name: str, entry: str, leads: dict[str, set[str]]) -> list[str]:
    found = [name]
    for later in found:
        if later != entry:
            found += (it for it in leads if later in leads[it] and it not in found)
    return found[::-1]


def _taking_over(agent: Blueprint, entry: Blueprint, line: list[Blueprint]) -> Blueprint:
    shaper = entry if agent.output is None else agent
    return agent._with(
        policies=tuple(policy for one in line for policy in one.policies),
        gate=agent.gate or entry.gate,
        output=shaper.output,
        _output_spec=shaper._output_spec,
    )
