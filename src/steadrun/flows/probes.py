"""Probes: run one block, and compare what it gives with what its documentation says."""

from collections.abc import Mapping

from pydantic import JsonValue

from steadrun.events.base import Value
from steadrun.flows.blocks import Pool
from steadrun.flows.directing import Director
from steadrun.flows.document import Flow, Node, edge
from steadrun.flows.validation import spec_of


class Probe(Value):
    block: str
    output: JsonValue = None
    observed: str | None = None
    """The type of what it gave."""
    error: str | None = None
    corrections: tuple[str, ...] = ()


def probe_flow(pool: Pool, block: str, given: Mapping[str, JsonValue]) -> Flow:
    """`given` holds values for the block's ports and its config."""
    ports = {
        name: value for name, value in given.items() if block in pool and name in pool[block].inputs
    }
    config = {name: value for name, value in given.items() if name not in ports}
    feeds = [Node(id=f"in-{n}", block="input", config={"input": v}) for n, v in ports.items()]
    return Flow(
        nodes=(*feeds, Node(id="probe", block=block, config=config)),
        edges=tuple(edge(f"in-{name}:output", f"probe:{name}") for name in ports),
    )


async def probe(
    director: Director, pool: Pool, block: str, given: Mapping[str, JsonValue]
) -> Probe:
    found = await director.attempt(
        "probe", spec_of(probe_flow(pool, block, given), pool, "the probe")
    )
    if found.failure:
        note = f"Say that {block} can fail on such input: {found.failure.message}"
        return Probe(block=block, error=found.failure.message, corrections=(note,))
    output = found.outputs["probe"]
    observed = "text" if isinstance(output, str) else "json"
    corrections = [
        f"Say that {block}:{port}, documented as {documented}, gives {observed} on such input."
        for port, documented in pool[block].outputs.items()
        if documented != observed
    ]
    if not pool[block].description:
        corrections.append(f"Give {block} a description: preflight matches blocks by it.")
    return Probe(block=block, output=output, observed=observed, corrections=tuple(corrections))
