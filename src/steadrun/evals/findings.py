"""What an evaluation found, how sure that is, and whether it passes."""

import shlex
from collections import defaultdict
from collections.abc import Iterable, Mapping
from statistics import fmean
from typing import Self

from pydantic import Field, JsonValue

from steadrun.errors import SetupError
from steadrun.evals.intervals import ALPHA, interval, p_value, t_interval
from steadrun.events.base import Value
from steadrun.events.evaluation import Source
from steadrun.events.spending import Usage
from steadrun.wording import counted

Minimum = float | Mapping[str, float] | None
ROUNDING = 1e-9


class Row(Value):
    """One trial."""

    case: str
    fingerprint: str
    """Of the case. Only cases that are alike in it are compared."""
    run_id: str | None = None
    output: str = ""
    """Its beginning."""
    scores: dict[str, float] = Field(default_factory=dict)
    reasons: dict[str, str] = Field(default_factory=dict)
    """The judges'."""
    error: str | None = None
    misses: list[dict[str, JsonValue]] = Field(default_factory=list)
    """The tool and the arguments of each call that the record could not answer."""
    seconds: float = 0


class Score(Value):
    mean: float | None
    """Over the cases, each with the mean of its repeats. None if no trial was scored."""
    count: int
    """The trials that were scored."""
    low: float | None
    high: float | None
    source: Source


class Worse(Value):
    case: str
    before: float
    after: float
    diff: str
    """The command that shows where the two runs part."""


class Difference(Value):
    """Paired: over the cases that both evaluations scored."""

    mean: float
    count: int
    low: float
    high: float
    p: float
    within_noise: bool
    worse: list[Worse]


class Comparison(Value):
    baseline: str
    scores: dict[str, Difference]
    unpaired: int
    """Cases that are new, or have changed."""


class Findings(Value):
    id: str
    name: str
    agent: str
    model: str
    cases: int
    scores: dict[str, Score]
    errors: int
    """Trials that did not succeed, or that a scorer failed on."""
    misses: int
    usage: Usage
    """The judges' too."""
    rows: list[Row]
    comparison: Comparison | None = None

    def against(self, baseline: "Findings") -> Self:
        """Return this report with its comparison."""
        found = {name: _difference(name, baseline.rows, self.rows) for name in self.scores}
        known = {row.fingerprint for row in baseline.rows}
        comparison = Comparison(
            baseline=baseline.id,
            scores={name: it for name, it in found.items() if it},
            unpaired=len({row.fingerprint for row in self.rows} - known),
        )
        return self.model_copy(update={"comparison": comparison})

    def failures(self, minimum: Minimum = None) -> list[str]:
        """Return why it does not pass. `minimum` is for every mean, or by scorer."""
        problems = [f"{counted(self.errors, 'trial')} had an error"] if self.errors else []
        if self.misses:
            problems.append(f"{counted(self.misses, 'call')} missed the record")
        for name, least in minimums_of(minimum, self.scores).items():
            if (mean := self.scores[name].mean) is not None and mean < least - ROUNDING:
                problems.append(f"{name} is {mean:.4g}, below the minimum of {least:g}")
        if self.comparison and not self.comparison.scores:
            problems.append("no case and scorer are also the baseline's, so nothing was compared")
        for name, change in self.comparison.scores.items() if self.comparison else ():
            if change.mean < 0 and not change.within_noise:
                problems.append(f"{name} is worse than the baseline by {-change.mean:.3g}")
        return problems


def minimums_of(minimum: Minimum, names: Iterable[str]) -> dict[str, float]:
    names = list(names)
    if minimum is None:
        return {}
    found = dict(minimum) if isinstance(minimum, Mapping) else dict.fromkeys(names, minimum)
    for name, least in found.items():
        if name not in names:
            raise SetupError(f"there is no scorer {name!r}; there are: {', '.join(names)}")
        if not (isinstance(least, int | float) and 0 <= least <= 1):
            raise SetupError(f"a minimum is a number from 0 to 1, and not {least!r}")
    return found


def score_of(name: str, source: Source, rows: list[Row]) -> Score:
    """Repeats of a case are not independent, so the interval counts cases."""
    cases = _by_case(name, rows).values()
    means = [_mean(name, trials) for trials in cases]
    low, high = interval(means) if means else (None, None)
    mean, count = fmean(means) if means else None, sum(map(len, cases))
    return Score(mean=mean, count=count, low=low, high=high, source=source)


def _by_case(name: str, rows: list[Row]) -> dict[str, list[Row]]:
    cases = defaultdict(list)
    for row in rows:
        if name in row.scores:
            cases[row.fingerprint].append(row)
    return cases


def _mean(name: str, trials: list[Row]) -> float:
    return fmean(row.scores[name] for row in trials)


def _difference(name: str, before: list[Row], after: list[Row]) -> Difference | None:
    earlier, changes, worse = _by_case(name, before), [], []
    for key, now in _by_case(name, after).items():
        if then := earlier.get(key):
            old, new = _mean(name, then), _mean(name, now)
            changes.append(0 if abs(new - old) < ROUNDING else new - old)
            if changes[-1] < 0:
                best = max(then, key=lambda row: row.scores[name])
                worst = min(now, key=lambda row: row.scores[name])
                diff = shlex.join(["steadrun", "diff", str(best.run_id), str(worst.run_id)])
                worse.append(Worse(case=worst.case, before=old, after=new, diff=diff))
    if not changes:
        return None
    (low, high), p = t_interval(changes), p_value(changes)
    return Difference(
        mean=fmean(changes),
        count=len(changes),
        low=max(low, -1),
        high=min(high, 1),
        p=p,
        within_noise=p >= ALPHA,
        worse=sorted(worse, key=lambda it: it.after - it.before),
    )
