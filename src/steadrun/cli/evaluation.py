"""`steadrun eval`, `steadrun cases` and `steadrun score`."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import typer

from steadrun import evals
from steadrun.cli.options import By, Json, Model, Note, Ref, Run, Tags, runtime_for
from steadrun.cli.output import EXIT_FAILED, progress_bar, reserving_stdout, say, write, write_json
from steadrun.cli.searching import OfAgent, OfScore, Time
from steadrun.errors import SetupError
from steadrun.evals.findings import minimums_of
from steadrun.profiles.documents import nearest, read_text
from steadrun.profiles.modules import load_module
from steadrun.profiles.root import DEFAULT_AGENT
from steadrun.runtime.evaluating import scorers_by_name
from steadrun.runtime.searching import tags_in

SCORERS = (
    "equals, contains, pattern[=REGEX], schema=FILE, tools[=A,B], cost=USD, time=SECONDS, "
    "judge=RUBRIC or file.py:function"
)
Output = Annotated[Path | None, typer.Option(metavar="FILE", help="Also write the report here.")]


def eval_cases(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="Cases, as JSON lines or CSV.")],
    agent: Ref = DEFAULT_AGENT,
    scorer: Annotated[
        list[str] | None, typer.Option(help=f"May be repeated: {SCORERS}. [default: equals]")
    ] = None,
    minimum: Annotated[
        list[str] | None,
        typer.Option("--min", metavar="[SCORER=]MEAN", help="Fail below this. May be repeated."),
    ] = None,
    baseline: Annotated[
        str | None, typer.Option(help="Compare with an evaluation: a name, an id or a JSON file.")
    ] = None,
    name: Annotated[str | None, typer.Option(help="[default: the agent's]")] = None,
    repeat: Annotated[int, typer.Option(min=1, help="Trials of each case.")] = 1,
    live: Annotated[
        list[str] | None, typer.Option(metavar="TOOL", help="A read tool that may really run.")
    ] = None,
    model: Model = None,
    judge_model: Annotated[str | None, typer.Option(help="[default: STEADRUN_MODEL]")] = None,
    usd: Annotated[float | None, typer.Option(min=0, help="The most that it may cost.")] = None,
    concurrency: Annotated[
        int | None,
        typer.Option(min=1, help="Trials at once. [default: STEADRUN_MODEL_CONCURRENCY]"),
    ] = None,
    junit: Output = None,
    html: Output = None,
    as_json: Json = False,
) -> int:
    """Put cases to an agent and score its answers. If it is killed, the same command resumes."""
    cases = evals.load_cases(file)
    with reserving_stdout(), runtime_for() as runtime, progress_bar() as bar:
        scorers = [_scorer(it, judge_model) for it in scorer or ["equals"]]
        least = _minimums(minimum or [], list(scorers_by_name(scorers, cases)))
        for path in filter(None, (junit, html)):
            _save(path, "")
        task = bar.add_task("trials", total=len(cases) * repeat)
        try:
            report = runtime.evaluate(
                agent,
                cases,
                scorers,
                repeat=repeat,
                live=live or (),
                model=model,
                usd=usd,
                concurrency=concurrency,
                name=name,
                baseline=baseline,
                on_progress=lambda done, _: bar.update(task, completed=done),
            )
        except KeyboardInterrupt:
            say("Interrupted. The evaluation is saved: the same command resumes it.")
            raise
    if junit:
        _save(junit, report.to_junit(least))
    if html:
        _save(html, report.to_html(least))
    write_json(report) if as_json else write(str(report))
    problems = report.failures(least)
    say(f"Failed: {'; '.join(problems)}." if problems else "Passed.")
    return EXIT_FAILED if problems else 0


def _save(path: Path, text: str) -> None:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, "utf-8", "replace")
    except OSError as error:
        raise SetupError(f"cannot write {path}: {error.strerror}") from None


def _minimums(given: list[str], names: list[str]) -> dict[str, float]:
    found: dict[str, float] = {}
    for name, _, value in sorted(it.rpartition("=") for it in given):
        least = _number(value, "--min")
        found |= minimums_of({name.strip(): least} if name else least, names)
    return found


def _number(text: str, what: str) -> float:
    try:
        return float(text)
    except ValueError:
        raise SetupError(f"{what} takes a number, such as 0.9, and not {text[:50]!r}") from None


def _scorer(given: str, judge_model: str | None) -> Any:
    name, _, value = given.partition("=")
    makers: dict[str, Callable[[], Any]] = {
        "equals": lambda: evals.equals,
        "contains": lambda: evals.contains,
        "pattern": lambda: evals.pattern(value or None),
        "schema": lambda: evals.schema(_schema_in(value)),
        "tools": lambda: evals.tools_called(*filter(None, map(str.strip, value.split(",")))),
        "cost": lambda: evals.max_cost(_number(value, "cost=")),
        "time": lambda: evals.max_seconds(_number(value, "time=")),
        "judge": lambda: evals.Judge(value, model=judge_model),
    }
    if make := makers.get(name := name.strip().lower()):
        if value and name in ("equals", "contains"):
            raise SetupError(f"the scorer {name} takes no value: it uses what each case expects")
        return make()
    source, _, variable = given.rpartition(":")
    if not source:
        raise SetupError(f"there is no scorer {given[:50]!r}: {nearest(name, makers)}")
    if (found := vars(load_module(source, Path.cwd())).get(variable)) is None:
        raise SetupError(f"{source} has no scorer named {variable!r}")
    return found


def _schema_in(path: str) -> dict[str, Any]:
    if not path:
        raise SetupError("the scorer schema needs a file: schema=FILE")
    try:
        return dict(json.loads(read_text(Path(path))))
    except (ValueError, TypeError, RecursionError):
        raise SetupError(f"{path} is not a JSON object") from None


def cases(
    runs: Annotated[list[str] | None, typer.Argument(metavar="[RUN]...")] = None,
    tags: Tags = None,
    score: OfScore = None,
    agent: OfAgent = None,
    since: Time = None,
    until: Time = None,
    limit: Annotated[int | None, typer.Option(min=1, help="Only so many of the newest.")] = None,
) -> None:
    """Print recorded runs as cases, in JSON lines: those named, or the successful ones found."""
    search = {"tags": tags_in(tags), "score": score, "agent": agent, "limit": limit}
    search = {key: it for key, it in (search | {"since": since, "until": until}).items() if it}
    if not (runs or search):
        raise SetupError("name some runs, or choose them with an option such as --tag or --score")
    with runtime_for(runs[0] if runs else None) as runtime:
        found = evals.cases_from_runs(runtime, runs or None, **search)
    for case in found:
        write_json(case)
    if not found:
        say("No runs.")


def score(
    run: Run,
    name: Annotated[str, typer.Argument(metavar="NAME", help="Such as thumbs.")],
    value: Annotated[float, typer.Argument(metavar="VALUE", help="A number.")],
    by: By = None,
    note: Note = None,
    as_json: Json = False,
) -> None:
    """Record a person's judgement of a run."""
    with runtime_for(run) as runtime:
        result = runtime.score(run, name, value, by=by, note=note)
    write_json(result) if as_json else say(f"Run {run} has {name} {value:g}.")
