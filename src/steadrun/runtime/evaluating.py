"""Starting an evaluation, or taking up the same one where it was left, and seeing it to its end."""

import json
import os
import threading
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cache
from inspect import signature
from itertools import count, islice
from typing import Any

from steadrun.authored import registry
from steadrun.errors import Refused, SetupError, SteadrunError
from steadrun.evals import workflow
from steadrun.evals.case_files import load_cases
from steadrun.evals.cases import MAX_CASES, Case, fingerprint_of
from steadrun.evals.identity import digest_of_code
from steadrun.evals.judge import Judge
from steadrun.evals.reading import find_report, report_of, trials_below
from steadrun.evals.report import Report
from steadrun.evals.scorers import Scorer, equals
from steadrun.events.base import Record
from steadrun.events.evaluation import CaseListed, Scored, StoredCase, evaluation_stream
from steadrun.events.profile import Profile
from steadrun.events.run import Origin, RunEnded, RunStarted, run_stream
from steadrun.events.spending import Budget
from steadrun.events.store import Conflict, Store
from steadrun.events.tree import CHILD_MARK
from steadrun.inputs import require_within
from steadrun.profiles.blueprint import Blueprint
from steadrun.profiles.compiler import Compiled, compile_agent
from steadrun.profiles.documents import nearest
from steadrun.projections.runs import is_erased, load_run
from steadrun.providers.attachments import check_attachments
from steadrun.runtime import refs, starting
from steadrun.runtime.handle import RunHandle
from steadrun.runtime.local import LocalClient
from steadrun.settings import secrets_in_reach

Cases = str | os.PathLike[str] | Iterable[Case]
Baseline = Report | str | os.PathLike[str]
OnProgress = Callable[[int, int], object]

MAX_CONCURRENCY = 200
PROGRESS_SECONDS = 0.25


@dataclass(frozen=True)
class Terms:
    """The options of `Runtime.evaluate`."""

    scorers: Iterable[Scorer | Judge] | None = None
    repeat: int = 1
    live: Iterable[str | Callable[..., Any]] = ()
    model: str | None = None
    usd: float | None = None
    concurrency: int | None = None
    name: str | None = None
    id: str | None = None
    agent_for: Callable[[Case], Blueprint] | None = None
    """Gives a case other instructions, or another JSON Schema, than the agent's."""


def evaluate(
    client: LocalClient,
    agent: refs.AgentOrRef,
    cases: Cases,
    terms: Terms,
    baseline: Baseline | None = None,
    on_progress: OnProgress | None = None,
) -> Report:
    store = client.store
    # Ahead of the work, so that a wrong name costs nothing and the right one is not this one's.
    earlier = baseline if isinstance(baseline, Report | None) else find_report(store, baseline)
    handle, total = start_evaluation(client, agent, _checked_cases(cases), terms)
    with _reporting(store, handle.run_id, total, on_progress):
        try:
            result = handle.result()
        except KeyboardInterrupt as interrupt:
            interrupt.__notes__ = ["The evaluation is saved: start it again, and it resumes."]
            raise
    for item in result.pending if result.ended_at is None else ():
        raise SteadrunError(
            f"evaluation {result.run_id} waits ({item.kind}: {item.reason or item.tool}). "
            "Start it again later, and it resumes"
        )
    report = report_of(store, result.run_id)
    return report.against(earlier) if earlier else report


def start_evaluation(
    client: LocalClient, given: refs.AgentOrRef, cases: list[Case], terms: Terms
) -> tuple[RunHandle, int]:
    store, settings = client.store, client.settings
    at_once = settings.model_concurrency if terms.concurrency is None else terms.concurrency
    for what, number in ("repeat", terms.repeat), ("concurrency", at_once):
        if type(number) is not int or number < 1:
            raise SetupError(f"{what} must be a whole number, at least 1")
    require_within(MAX_CASES, total := len(cases) * terms.repeat, "the evaluation", "trials")
    agent = refs.find(given, settings).agent
    agent = agent._with(model=terms.model) if terms.model else agent
    starting.check_name("an evaluation's name", name := terms.name or agent.name)
    scorers, plain = scorers_by_name(terms.scorers, cases), compile_agent(agent, settings)
    store.scrub.learn(secrets_in_reach())
    listed = list(_listed(client, agent, plain.profile, cases, terms))
    budget = Budget(rounds=None, seconds=None, usd=terms.usd)
    flow = workflow.Evaluation(agent, scorers, plain.answer_type, budget)
    profile = compile_agent(flow, settings).profile
    # Not the whole agent, whose tools do not run and may hold anything.
    code = [_code_that_runs(plain, listed[0].live), scorers]
    asked = [[fingerprint_of(it.case), it.variables, it.profile] for it in listed]
    about = name, terms.repeat, terms.usd, listed[0].live, store.scrub(profile).fingerprint
    plan = workflow.Plan(
        digest=digest_of_code(code, asked, about)[:32],
        agent=agent.name,
        model=plain.profile.model,
        scorers={key: "model" if isinstance(it, Judge) else "code" for key, it in scorers.items()},
        repeat=terms.repeat,
        concurrency=min(at_once, MAX_CONCURRENCY),
        stop=total,
    )
    run_id = _id_for(store, plan, terms.id)
    found = refs.Found(flow, Origin(ref=None, cwd=os.getcwd()))
    if store.last(run_stream(run_id)):
        _list(store, run_id, listed)
        return client.resume(run_id, found), total
    request = starting.Asked(flow.name, plan.model_dump_json(), {})

    def first_event(compiled: Compiled) -> RunStarted:
        _list(store, run_id, listed)
        started = starting.first_event(compiled, found.origin, request, settings, store.scrub)
        return started.model_copy(update={"evaluation": name})

    return client.begin(run_id, found, request, False, first_event), total


def _code_that_runs(compiled: Compiled, live: tuple[str, ...]) -> list[object]:
    found, unread = list[object](), [compiled.code]
    for code in unread:
        tools = [(it.rule, it.function if it.spec.name in live else None) for it in code.tools]
        steps = code.workflow and code.workflow.function
        found += code.script, code.policies, code.gate, code.gates, code.output, steps, tools
        unread += code.parts.values()
    return found


def _checked_cases(given: Cases) -> list[Case]:
    cases = load_cases(given) if isinstance(given, str | os.PathLike) else given
    cases = list(islice(cases, MAX_CASES + 1))
    if not cases:
        raise SetupError("there are no cases to evaluate")
    for case in cases:
        if not isinstance(case, Case):
            raise SetupError(f"a case is a Case, and not {type(case).__name__}")
        starting.check_name("a case's id", case.id)
    for name, times in Counter(case.id for case in cases).most_common(1):
        if times > 1:
            raise SetupError(f"{times} cases have the id {name!r}")
    return cases


def scorers_by_name(given: Iterable[Scorer | Judge] | None, cases: list[Case]) -> dict[str, Any]:
    if given is not None and (isinstance(given, str) or not isinstance(given, Iterable)):
        raise SetupError("scorers must be a list")
    scorers: dict[str, Any] = {}
    for scorer in [equals] if given is None else given:
        if not (isinstance(scorer, Judge) or callable(scorer)):
            raise SetupError(f"a scorer is a function of (case, result), or a Judge: {scorer!r}")
        own = getattr(scorer, "name", None) or getattr(scorer, "__name__", type(scorer).__name__)
        names = (f"{own.strip('<>')}{f'_{n}' * (n > 1)}" for n in count(1))
        scorers[name := next(it for it in names if it not in scorers)] = scorer
        _check_scorer(name, scorer, cases)
    if not scorers:
        raise SetupError("there are no scorers")
    return scorers


def _check_scorer(name: str, scorer: Any, cases: list[Case]) -> None:
    try:
        Scored(name=name, value=0)
    except ValueError:
        raise SetupError(f"a scorer cannot be named {name!r}: use letters and digits") from None
    with suppress(ValueError):  # Some built-in functions have no signature.
        try:
            if not isinstance(scorer, Judge):
                signature(scorer).bind(None, None)
        except TypeError:
            raise SetupError(f"the scorer {name} must take (case, result)") from None
    for case in cases if getattr(scorer, "needs_expected", False) else ():
        if case.expected is None:
            raise SetupError(f'case {case.id!r} has no "expected", which the scorer {name} needs')


def _live_tools(given: Iterable[Any], profile: Profile) -> tuple[str, ...]:
    entries = [given] if isinstance(given, str) else given
    names = {
        getattr(getattr(it, "spec", None), "name", None) or getattr(it, "__name__", it)
        for it in entries
    }
    specs = [spec for part in profile.tree() for spec in part.tools]
    for name in names:
        own = [spec for spec in specs if spec.name == name]
        # A workflow's steps are known only as they come, and are checked then.
        if not (own or profile.has_workflow):
            hint = nearest(str(name), [spec.name for spec in specs]) if specs else "it has none"
            raise SetupError(f"the agent has no tool {name!r} to run live: {hint}")
        if any(spec.effect != "read" or spec.approval for spec in own):
            raise SetupError(
                f'only a tool with effect="read" that needs no approval may run live, not {name}'
            )
    return tuple(sorted(names))


def _listed(
    client: LocalClient, agent: Blueprint, usual: Profile, cases: list[Case], terms: Terms
) -> Iterator[CaseListed]:
    live = _live_tools(terms.live, usual)
    authored = registry.offered(client.store) if usual.tool(registry.SEARCH_TOOL) else ()

    @cache
    def compiled(its_agent: Blueprint, variables: str, skill: str | None) -> Compiled:
        given = json.loads(variables)
        return compile_agent(its_agent, client.settings, variables=given, skill=skill)

    for case in cases:
        try:
            starting.check_prompt(prompt := agent._prompt_for(case.prompt))
            its_agent = terms.agent_for(case) if terms.agent_for else agent
            ready = compiled(its_agent, json.dumps(case.variables), case.skill)
            if case.attachments and not usual.is_workflow:
                check_attachments(case.attachments, usual.model, client.settings)
        except SetupError as error:
            raise SetupError(f"case {case.id!r}: {error}") from None
        yield client.store.scrub(
            CaseListed(
                case=StoredCase.model_construct(**dict(case)),
                prompt=None if prompt == case.prompt else prompt,
                variables=case.variables | ready.variables,
                profile=None if ready.profile == usual else ready.profile,
                live=live,
                authored=authored,
            )
        )


def _id_for(store: Store, plan: workflow.Plan, given: str | None) -> str:
    """One that has ended is not used again unasked, since a model may answer otherwise today."""
    ids = [starting.checked_id(given)] if given else (f"e{plan.digest[:10]}-{n}" for n in count(1))
    for run_id in ids:
        if store.last(run_stream(run_id)) is None:
            return run_id
        if not is_erased(store, run_id):
            state = load_run(store, run_id)
            if plan.digest in state.setup.started.prompt and (given or not state.ending):
                return run_id
    raise Refused(f"run {given} exists with another agent, case or scorer: choose another id")


def _list(store: Store, run_id: str, cases: list[CaseListed]) -> None:
    stream, now = evaluation_stream(run_id), store.now()
    try:
        store.append([Record.new(stream, seq, it, at=now) for seq, it in enumerate(cases, 1)])
    except Conflict:
        held = [fingerprint_of(it.event.case) for it in store.read(stream)]  # type: ignore[attr-defined]
        if held != [fingerprint_of(it.case) for it in cases]:
            raise Refused(f"evaluation {run_id} has other cases: choose another id") from None


@contextmanager
def _reporting(store: Store, run_id: str, total: int, tell: OnProgress | None) -> Iterator[None]:
    over = threading.Event()

    def follow(tell: OnProgress) -> None:
        seen, below, is_last = store.position(), run_stream(run_id + CHILD_MARK), False
        trials = trials_below(store, load_run(store, run_id))
        done = {
            run_stream(it.run_id) for it in trials if it.ended or load_run(store, it.run_id).ending
        }
        while not is_last:
            is_last, since, seen = over.wait(PROGRESS_SECONDS), seen, store.position()
            for change in store.changes(since, seen, [RunEnded.kind]):
                if change.tenant == store.tenant and change.stream.startswith(below):
                    first = store.read(change.stream, limit=1)[0].event
                    done |= {change.stream} if getattr(first, "case", None) else set()
            tell(len(done), total)

    thread = threading.Thread(target=follow, args=[tell], name="steadrun-progress", daemon=True)
    if tell:
        thread.start()
    try:
        yield
    finally:
        over.set()
        if tell:
            thread.join()
