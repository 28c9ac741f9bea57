"""From a profile's YAML file, and the bases under it, to the arguments of an agent."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, cast

from steadrun.errors import SetupError
from steadrun.events.spending import Budget
from steadrun.profiles import profile_format as keys
from steadrun.profiles.blueprint import Blueprint
from steadrun.profiles.documents import read_document
from steadrun.profiles.modules import load_object
from steadrun.profiles.policies import Quality, Safety, Sandbox
from steadrun.profiles.root import SUFFIXES, Root
from steadrun.profiles.strategies import (
    Adaptive,
    FanOut,
    Item,
    Pipeline,
    Plan,
    Single,
    Stage,
    Strategy,
)
from steadrun.tools.mcp.server import MCPServer

PASSED_ON = {
    "name", "model", "lite_model", "fallback", "instructions", "temperature", "reasoning_effort",
    "max_output_tokens", "context_tokens", "summarize", "memory", "outage", "top_p", "seed",
    "stop", "extra",
}  # fmt: skip

FindAgent = Callable[[str, Path, tuple[Path, ...]], Blueprint]
"""Takes a REF, the folder to look in, and the files that are being read."""


@dataclass(frozen=True)
class ProfileFile:
    path: Path
    root: Root
    find_agent: FindAgent
    within: tuple[Path, ...] = ()
    """The files that led to this one."""

    def arguments(self) -> dict[str, Any]:
        document = read_document(keys.ProfileKeys, self._not_circular(self.path))
        try:
            base = self._base(document.base) if document.base else {}
            return {
                **base,
                "name": self.path.name.partition(".")[0].lower(),
                **self._own(document, base),
            }
        except SetupError as error:
            raise SetupError(f"{self.path}: {error}") from None

    def _not_circular(self, path: Path) -> Path:
        if path in self.within:
            raise SetupError(f"{path} refers to itself")
        return path

    def _beside(self, path: Path) -> "ProfileFile":
        return ProfileFile(path, self.root, self.find_agent, (*self.within, self.path))

    def _base(self, base: str) -> dict[str, Any]:
        if base.lower().endswith(SUFFIXES):
            return self._beside((self.path.parent / base).resolve()).arguments()
        return self._beside(self.root.find("profiles", base, (*self.within, self.path))).arguments()

    def _own(self, document: keys.ProfileKeys, base: dict[str, Any]) -> dict[str, Any]:
        own = document.model_dump(include=PASSED_ON, exclude_none=True)
        if document.prompt is not None:
            own["instructions"] = _joined(self.root.prompt(document.prompt), document.instructions)
        if document.persona is not None:
            own["instructions"] = _joined(
                document.persona, own.get("instructions", base.get("instructions"))
            )
        if document.tools is not None:
            own["tools"] = list(self._tools(document.tools))
        if document.budget is not None:
            own["budget"] = _budget(document.budget, base.get("budget"))
        if document.output is not None:
            output = document.output
            own["output"] = self._object(output) if isinstance(output, str) else output
        if document.strategy is not None:
            own["strategy"] = self._strategy(document.strategy)
        if document.policies is not None:
            own["policies"] = [
                made for given in document.policies for made in self._policies(given)
            ]
        if document.skills is not None:
            places = {skill: self.path.parent / skill for skill in document.skills}
            own["skills"] = [place if place.exists() else skill for skill, place in places.items()]
        return own

    def _object(self, ref: str) -> Any:
        return load_object(ref, self.path.parent)

    def _agent(self, ref: str | None) -> Blueprint | None:
        return (
            None
            if ref is None
            else self.find_agent(ref, self.path.parent, (*self.within, self.path))
        )

    def _tools(self, entries: list[keys.ToolKeys]) -> Iterator[Any]:
        for entry in entries:
            if len(entry.model_dump(exclude_none=True)) != 1:
                raise SetupError("each of the tools is a name, or has one of: pack, agent, mcp")
            if entry.use is not None:
                yield self._object(entry.use) if ":" in entry.use else entry.use
            elif entry.pack is not None:
                pack = self._beside(self.root.find("tool-packs", entry.pack))
                yield from pack._tools(
                    read_document(keys.ToolPackKeys, pack._not_circular(pack.path)).tools
                )
            elif entry.mcp is not None:
                yield MCPServer(**entry.mcp.model_dump(exclude_none=True))
            else:
                yield cast(Blueprint, self._agent(entry.agent)).as_tool()

    def _policies(self, given: keys.PolicyKeys) -> Iterator[Any]:
        if given.use is not None:
            yield Quality() if given.use.lower() == "quality" else self._object(given.use)
        if given.safety is not None:
            yield Safety(**given.safety.model_dump(exclude_none=True))
        if given.sandbox is not None:
            yield Sandbox(**given.sandbox.model_dump(exclude_none=True))
        if given.quality is not None:
            yield Quality(**given.quality.model_dump(exclude_none=True))

    def _strategy(self, given: keys.StrategyKeys) -> Strategy:
        takes = {"fan_out": {"items", "concurrency", "agent"}, "pipeline": {"stages"}}
        takes["single"] = {"phases", "grounding"}
        takes["adaptive"] = takes["fan_out"] | takes["pipeline"]
        for stray in sorted(given.model_fields_set - takes.get(given.kind, set()) - {"kind"}):
            raise SetupError(f"a {given.kind} strategy takes no {stray!r}")
        match given.kind:
            case "fan_out":
                return self._fan_out(given)
            case "pipeline":
                return self._pipeline(given)
            case "adaptive":
                return Adaptive(
                    fan_out=self._fan_out(given) if given.items else None,
                    pipeline=self._pipeline(given) if given.stages else None,
                )
        return (
            Plan()
            if given.kind == "plan"
            else Single(phases=given.phases, grounding=given.grounding)
        )

    def _fan_out(self, given: keys.StrategyKeys) -> FanOut:
        agents = {ref: self._agent(ref) for ref in {item.agent for item in given.items}}
        items = [Item(**{**item.model_dump(), "agent": agents[item.agent]}) for item in given.items]
        return FanOut(items, given.concurrency, agent=self._agent(given.agent))

    def _pipeline(self, given: keys.StrategyKeys) -> Pipeline:
        return Pipeline(
            Stage(
                stage.name,
                stage.prompt,
                agent=self._agent(stage.agent),
                instructions=stage.instructions,
                strategy=Single(phases=stage.phases) if stage.phases else None,
                tools=None if stage.tools is None else list(self._tools(stage.tools)),
                budget=_budget(stage.budget, None) if stage.budget else None,
                retry_budget=_budget(stage.retry_budget, None) if stage.retry_budget else None,
                gate=None if stage.gate is None else self._object(stage.gate),
            )
            for stage in given.stages
        )


def _joined(*texts: str | None) -> str:
    return "\n\n".join(text.strip() for text in texts if text)


def _budget(given: keys.BudgetKeys, base: Budget | None) -> Budget:
    return Budget(**{**(base or Budget()).model_dump(), **given.model_dump(exclude_unset=True)})
