"""Strategies: deciders that compose runs. Each child is a run on this same kernel, so they nest."""

from steadrun.events.run import RunEnded
from steadrun.events.strategies import (
    AdaptiveSpec,
    DirectedSpec,
    FanOutSpec,
    FlowSpec,
    PipelineSpec,
    PlanSpec,
    SingleSpec,
    WorkflowSpec,
)
from steadrun.kernel.answers import with_warnings
from steadrun.kernel.checks import police
from steadrun.kernel.commands import Command, Note
from steadrun.kernel.react import react
from steadrun.kernel.strategies import adaptive, directed, fan_out, flow, pipeline, plan
from steadrun.projections.state import RunState


def proceed(state: RunState) -> Command:
    """Decide for a run that has nothing in flight of its own."""
    strategy = state.profile.strategy
    if isinstance(strategy, AdaptiveSpec):
        if state.progress.strategy is None:
            return adaptive.choosing(state, strategy)
        strategy = adaptive.chosen(state, strategy)
    assert not isinstance(strategy, WorkflowSpec)
    if isinstance(strategy, SingleSpec):
        return react(state)
    step = police(state) or _step(state, strategy)
    return with_warnings(state, step) if isinstance(step, RunEnded) else step


def _step(
    state: RunState, strategy: FanOutSpec | PipelineSpec | PlanSpec | FlowSpec | DirectedSpec
) -> Command | RunEnded:
    match strategy:
        case FanOutSpec():
            return fan_out.proceed(state, strategy)
        case PipelineSpec():
            return pipeline.proceed(state, strategy)
        case FlowSpec():
            return flow.proceed(state, strategy)
        case DirectedSpec():
            return directed.proceed(state, strategy)
    return plan.proceed(state, strategy)


def never_started(state: RunState) -> Note | None:
    """A fan-out that is stopped still accounts for each of its items."""
    strategy = state.profile.strategy
    if isinstance(strategy, AdaptiveSpec):
        strategy = adaptive.chosen(state, strategy)
    return fan_out.next_to_abort(state, strategy) if isinstance(strategy, FanOutSpec) else None
