"""Carrying out `Check`, and policies' part in screening. Users' code says; the log keeps."""

import asyncio
import time
from collections.abc import Callable, Iterator, Mapping
from copy import deepcopy
from dataclasses import dataclass, replace
from functools import partial
from inspect import signature
from typing import Any

from pydantic import JsonValue, TypeAdapter
from pydantic_core import to_json, to_jsonable_python

from steadrun.actors.loader import Loader, Raised
from steadrun.errors import SteadrunError, explain
from steadrun.events.checks import CheckReturned, Finding
from steadrun.events.failures import Failure
from steadrun.events.profile import OutputSpec
from steadrun.events.run import CallScreened
from steadrun.events.spending import Usage
from steadrun.events.store import Store
from steadrun.kernel.commands import Check
from steadrun.profiles.code import Code
from steadrun.profiles.policies import RunFacts
from steadrun.profiles.strategies import LogGate, StageResult, Verdict
from steadrun.projections.memory.prompt import recall_for
from steadrun.projections.result import result_of
from steadrun.projections.state import RunState
from steadrun.providers.formats.schema_tree import nodes
from steadrun.providers.structured import json_in
from steadrun.providers.thinking import answer_in
from steadrun.tools.function import Tool

MAX_PROBLEM_CHARACTERS = 2000
POLICY_PATIENCE_SECONDS = 30


@dataclass(frozen=True)
class Checker:
    store: Store
    code: Code
    loader: Loader
    variables: Any

    async def check(self, command: Check, state: RunState) -> Finding:
        try:
            found = await self._find(command.event.check.partition(":")[0], command.question, state)
        except Raised as error:
            return CheckReturned(problem=self.store.scrub.text(str(error))[:MAX_PROBLEM_CHARACTERS])
        return found if isinstance(found, Finding) else CheckReturned(value=found)

    async def _find(self, check: str, question: Mapping[str, Any], state: RunState) -> Any:
        call, code = self.loader.call, self.code
        match check:
            case "output":
                return await call(_shaped, question["text"], state.profile.output, code.output)
            case "gate":
                gate = _still_there(code.gates, question["stage"], "gate of the stage")
                result = StageResult(**{**question, "usage": Usage(**question["usage"])})
                return await call(
                    _verdict_as_data,
                    await call(gate, result, *[self.store] * isinstance(gate, LogGate)),
                )
            case "verdict":
                if code.gate is None:
                    raise Raised("the agent no longer has one")
                usage = (await self._facts(state)).usage
                answer = StageResult(state.profile.name, state.run_id, usage=usage, **question)
                return await call(_verdict_as_data, await call(code.gate, answer))
            case "skill":
                skill = _still_there(code.skills, question["name"], "skill")
                return skill.loaded_for([*state.setup.speaking.tools, *state.setup.authored])
            case "recall":
                try:
                    return await asyncio.to_thread(recall_for, self.store, state, time.time())
                except SteadrunError as error:
                    raise Raised(explain(error)) from None
        facts = await self._facts(state)
        if check in ("round", "message"):
            facts = replace(facts, prompt=question["text"]) if check == "message" else facts
            objections = [await call(policy.check_run, facts) for policy in code.policies]
            return next(map(str, filter(None, objections)), None)
        said = [
            await call(policy.check_answer, question["text"], facts) for policy in code.policies
        ]
        lists = (item if isinstance(item, (list, tuple)) else [item] for item in said if item)
        return [str(warning) for warnings in lists for warning in warnings]

    async def _facts(self, state: RunState) -> RunFacts:
        return await asyncio.to_thread(facts_of, self.store, state, self.variables)

    async def guard(
        self,
        screened: CallScreened,
        name: str,
        arguments: Mapping[str, Any],
        state: RunState,
        tool: Tool[..., Any] | None,
    ) -> CallScreened:
        """Add the word of the policies and of the tool's rule. One that fails refuses the call."""
        if screened.refusal:
            return screened

        async def ask(check: Callable[..., Any]) -> Any:
            if "run" in signature(check).parameters:
                check = partial(check, run=await self._facts(state))
            return await self.loader.call(check, name, deepcopy(arguments))

        # A deploy may have turned the tool's rule into a plain demand.
        is_new_demand = tool and tool.spec.approval and not _is_gated(state, screened.call)
        demands, objection = [screened.approval, is_new_demand], None
        try:
            async with asyncio.timeout(POLICY_PATIENCE_SECONDS):
                for policy in self.code.policies:
                    objection = objection or await ask(policy.check_call)
                    demands.append(await ask(policy.needs_approval))
                if tool and tool.rule:
                    facts = await self._facts(state)
                    demands.append(await self.loader.call(tool.rule, deepcopy(arguments), facts))
        except (Raised, TimeoutError) as error:
            objection = f"its check failed ({error or 'no answer in time'})."
        if objection:
            refusal = Failure(
                kind="permission-denied", message=f"a policy refused this call: {objection}"
            )
            return screened.model_copy(update={"refusal": refusal})
        reasons = (it for it in (screened.reason, *demands) if it and isinstance(it, str))
        reason = self.store.scrub.text(" ".join(reasons))[:MAX_PROBLEM_CHARACTERS]
        return screened.model_copy(update={"approval": any(demands), "reason": reason})


def _is_gated(state: RunState, call_id: str) -> bool:
    specs = (call.spec_in(state.profile) for call in state.calls if call.id == call_id)
    return any(spec and spec.approval for spec in specs)


def facts_of(store: Store, state: RunState, variables: Any) -> RunFacts:
    started = state.setup.started
    return RunFacts(
        run_id=state.run_id,
        prompt=started.prompt,
        sender=started.sender,
        rounds=state.spend.rounds,
        usage=result_of(store, state).usage,
        tools_used=state.progress.tools_used,
        variables=deepcopy(variables),
        session=started.tree_session,
        tags=dict(started.tags),
        tenant=store.tenant,
    )


def _still_there(found: Mapping[str, Any], name: str, what: str) -> Any:
    if name not in found:
        raise Raised(f"the agent no longer has the {what} {name!r}")
    return found[name]


def _shaped(text: str, spec: OutputSpec, output: Any) -> JsonValue:
    problem: Exception | None = None
    for value in _readings(text, spec.json_schema):
        try:
            _validate(value, spec, output)
        except (ValueError, Raised) as error:
            problem = problem or error
        else:
            return value
    raise problem or Raised("the reply is empty")


def _readings(text: str, schema: dict[str, Any]) -> Iterator[JsonValue]:
    """Yield what a reply may mean. Asked for a list or a choice, models wrap it, or say it bare."""
    is_object = schema.get("type") == "object"
    if schema.get("type") == "string" and not text.lstrip().startswith('"'):
        yield text.strip()
    try:
        value = json_in(text)
    except ValueError:
        word = answer_in(text).strip().strip("`*'\".")
        choices = (it for node in nodes(schema) for it in node.get("enum", [node.get("const")]))
        named = [it for it in choices if isinstance(it, str) and it.lower() == word.lower()]
        if is_object or not (named or schema.get("type") == "string"):
            raise
        yield from named
        return
    yield value
    if not is_object and isinstance(value, dict) and len(value) == 1:
        yield from value.values()


def _validate(value: JsonValue, spec: OutputSpec, output: Any) -> None:
    # A role gives a child a shape of its own, for which the agent has no type.
    if (
        output is not None
        and (adapter := TypeAdapter[Any](output)).json_schema() == spec.json_schema
    ):
        adapter.validate_json(to_json(value))
        return
    from steadrun.tools.validation import error_in

    if error := error_in(value, spec.json_schema):
        raise Raised(f"{error.json_path}: {error.message}")


def _verdict_as_data(verdict: object) -> JsonValue:
    if not isinstance(verdict, Verdict):
        raise Raised(f"it returned {type(verdict).__name__}, not a Verdict")
    data: JsonValue = to_jsonable_python(verdict, inf_nan_mode="null")
    return data
