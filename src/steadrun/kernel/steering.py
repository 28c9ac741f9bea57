"""Steering: a feature's say in a ReAct run, between its rounds and on its answer."""

from typing import Protocol

from steadrun.events.run import Nudged
from steadrun.events.strategies import SingleSpec
from steadrun.features import feature
from steadrun.kernel.commands import Note
from steadrun.projections.state import RunState


class Steering(Protocol):
    """Each method is pure, like the kernel that calls it."""

    def steer(self, state: RunState) -> Nudged | None:
        """Speak before the next round. After a `stop`, the closing summary is the answer."""

    def hold_back(self, state: RunState, answer: str) -> Note | None:
        """Send an answer back, or end the run on it."""

    def may_answer(self, state: RunState) -> bool: ...

    def tools_allowed(self, state: RunState) -> tuple[str, ...] | None:
        """None allows them all."""


class _Unsteered:
    def steer(self, state: RunState) -> None:
        return None

    def hold_back(self, state: RunState, answer: str) -> None:
        return None

    def may_answer(self, state: RunState) -> bool:
        return True

    def tools_allowed(self, state: RunState) -> None:
        return None


def steering_of(state: RunState) -> Steering:
    spec = state.profile.strategy
    if state.progress.pace or (isinstance(spec, SingleSpec) and spec.is_steered):
        steering: Steering = feature("steering")
        return steering
    return _Unsteered()
