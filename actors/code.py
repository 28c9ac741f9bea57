"""How an agent's code travels to an actor."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import cloudpickle

from steadrun.actors.pickling import pickled, teach_multiprocessing
from steadrun.errors import SetupError, explain
from steadrun.events.transcript import digest_of
from steadrun.profiles.code import Code
from steadrun.profiles.modules import file_modules, loading


@dataclass(frozen=True)
class PickledCode:
    """Code as bytes. It passes through the supervisor unopened, and is never stored."""

    pickled: bytes

    def open(self) -> Code:
        teach_multiprocessing()
        with loading("the agent's module"):
            code: Code = cloudpickle.loads(self.pickled)
        return code


def pack(code: Code) -> PickledCode:
    for module in file_modules():
        cloudpickle.register_pickle_by_value(module)
    try:
        return PickledCode(pickled(_keyed(code)))
    except Exception as error:
        culprit = next((name for name, piece in _pieces(code) if not _travels(piece)), "the agent")
        raise SetupError(
            f"{culprit} cannot be sent to an actor ({explain(error)}): open connections "
            "inside Agent(resources=factory), and reach them through ToolContext"
        ) from None


def _keyed(code: Code) -> Code:
    """Two copies of one factory are different objects in the actor, but have equal bytes."""
    key = None if code.resources is None else digest_of(pickled(code.resources))
    parts = {name: _keyed(part) for name, part in code.parts.items()}
    return replace(code, resources_key=key, parts=parts)


def _pieces(code: Code) -> Iterator[tuple[str, object]]:
    yield from ((f"tool {tool.spec.name!r}", tool) for tool in code.tools)
    yield from ((f"policy {type(policy).__name__}", policy) for policy in code.policies)
    yield from ((f"the gate of stage {name!r}", gate) for name, gate in code.gates.items())
    yield "the gate", code.gate
    yield from (("the resources factory", code.resources), ("the scripted model", code.script))
    yield from (("the output type", code.output), ("the variables' type", code.variables))
    yield "the workflow, or something that it refers to,", code.workflow
    for part in code.parts.values():
        yield from _pieces(part)


def _travels(piece: object) -> bool:
    try:
        pickled(piece)
    except Exception:
        return False
    return True
