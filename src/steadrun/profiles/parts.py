"""A strategy as data, and the agents and gates that it names."""

from collections.abc import Iterator

from steadrun.errors import SetupError
from steadrun.events import strategies as specs
from steadrun.events.flows import ADVISOR
from steadrun.events.spending import Budget
from steadrun.profiles.blueprint import Blueprint, Delegate, Handoff
from steadrun.profiles.root import Root
from steadrun.profiles.strategies import (
    Adaptive,
    FanOut,
    Gate,
    Pipeline,
    Plan,
    Single,
    Stage,
    Wired,
)
from steadrun.settings import Settings
from steadrun.tools.registry import ToolSet

LABEL_CHARACTERS = 80
ADVISOR_SECONDS = 60


class Parts:
    def __init__(self, owner: Blueprint, settings: Settings) -> None:
        self._owner, self._settings = owner, settings
        self.agents: dict[str, Blueprint] = {}
        self.gates: dict[str, Gate] = {}
        self.only = True
        """Whether every child of the strategy is one of these agents."""

    def spec_of(self, strategy: object) -> specs.StrategySpec:
        match strategy:
            case FanOut():
                return self._fan_out(strategy)
            case Pipeline():
                return self._pipeline(strategy)
            case Adaptive(fan_out=FanOut() | None as broad, pipeline=Pipeline() | None as deep):
                return specs.AdaptiveSpec(
                    fan_out=self._fan_out(broad) if broad else None,
                    pipeline=self._pipeline(deep) if deep else None,
                )
            case Adaptive():
                raise SetupError("Adaptive takes a FanOut as fan_out, and a Pipeline as pipeline")
            case Single(phases=phases, grounding=grounding):
                return specs.SingleSpec(
                    phases=phases, grounding=grounding, undecided=strategy._undecided
                )
            case Plan():
                root, self.only = Root.of(self._settings), False
                return specs.PlanSpec(
                    planner=root.prompt("planner"),
                    reflector=root.prompt("reflector"),
                    finalizer=root.prompt("finalizer"),
                )
            case Wired(spec=spec, agents=agents):
                self.agents |= agents
                if isinstance(spec, specs.DirectedSpec):
                    self.agents[ADVISOR] = self._advisor()
                return spec
        return specs.SingleSpec()

    def _advisor(self) -> Blueprint:
        owner = self._owner
        usual = self._settings.lite_model if isinstance(owner.model, str | None) else None
        budget = Budget(seconds=ADVISOR_SECONDS)
        return Blueprint(ADVISOR, model=owner.lite_model or usual, budget=budget)

    def _fan_out(self, strategy: FanOut) -> specs.FanOutSpec:
        items = []
        for number, item in enumerate(strategy.items, 1):
            agent = item.agent or strategy.agent
            self.only &= agent is not None
            items.append(
                specs.ItemSpec(
                    id=item.id or str(number),
                    label=item.label or " ".join(item.prompt.split())[:LABEL_CHARACTERS],
                    prompt=item.prompt,
                    tier=item.tier,
                    budget=item.budget,
                    part=None if agent is None else self._item_part(_an_agent(agent)),
                )
            )
        return specs.FanOutSpec(items=tuple(items), concurrency=strategy.concurrency)

    def _item_part(self, agent: Blueprint) -> str:
        key, twins = f"item:{agent.name}", 1
        while self.agents.setdefault(key, agent) is not agent:
            twins += 1
            key = f"item:{agent.name}:{twins}"
        return key

    def _pipeline(self, strategy: Pipeline) -> specs.PipelineSpec:
        stages = []
        for stage in strategy.stages:
            self.agents[part := f"stage:{stage.name}"] = self._stage_agent(stage)
            if stage.gate is not None:
                self.gates[stage.name] = stage.gate
            stages.append(
                specs.StageSpec(
                    name=stage.name,
                    prompt=stage.prompt,
                    part=part,
                    gated=stage.gate is not None,
                    own_budget=bool(stage.budget or stage.agent),
                    retry_budget=stage.retry_budget,
                )
            )
        return specs.PipelineSpec(stages=tuple(stages))

    def _stage_agent(self, stage: Stage) -> Blueprint:
        if stage.agent is None:
            kept = tuple(p for p in self._owner.policies if "round" in p._moments())
            agent = self._owner._with(
                name=stage.name, strategy=Single(), hooks=(), policies=kept, gate=None
            )
        else:
            agent = _an_agent(stage.agent)
        return agent._with(
            instructions=agent.instructions if stage.instructions is None else stage.instructions,
            _toolset=agent._toolset if stage.tools is None else ToolSet(stage.tools, {}),
            budget=stage.budget or agent.budget,
            strategy=stage.strategy or agent.strategy,
        )


def _an_agent(given: object) -> Blueprint:
    if not isinstance(given, Blueprint):
        raise SetupError(f"a strategy's agent must be an Agent, not {type(given).__name__}")
    return given


def agents_below(agent: Blueprint) -> Iterator[Blueprint | None]:
    """Yield the agents that this one hands work to."""
    yield from (tool.agent for tool in agent.tools if isinstance(tool, Delegate | Handoff))
    strategy = agent._wiring() or agent.strategy
    if isinstance(strategy, Wired):
        yield from strategy.agents.values()
    for choice in (
        (strategy.fan_out, strategy.pipeline) if isinstance(strategy, Adaptive) else (strategy,)
    ):
        if isinstance(choice, FanOut):
            yield from (choice.agent, *(item.agent for item in choice.items))
        for stage in choice.stages if isinstance(choice, Pipeline) else ():
            yield stage.agent
            yield from (tool.agent for tool in stage.tools or () if isinstance(tool, Delegate))
