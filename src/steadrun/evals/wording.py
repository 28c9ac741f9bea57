"""A report's facts in words, the same in each of its forms."""

from steadrun.evals.findings import Difference, Findings, Row
from steadrun.evals.scorers import text_of
from steadrun.wording import counted

HEADINGS = ("scorer", "mean", "count", "95% interval", "change", "")


def heading_of(report: Findings) -> str:
    usage, trials = report.usage, counted(len(report.rows), "trial")
    cost = "" if usage.cost_usd is None else f", ${usage.cost_usd:.4f}"
    return (
        f"{report.agent} on {report.model}: {counted(report.cases, 'case')}, {trials}, "
        f"{counted(report.errors, 'error')}, {report.misses:,} missed, "
        f"{usage.input_tokens + usage.output_tokens:,} tokens{cost}"
    )


def score_lines(report: Findings) -> list[list[str]]:
    """Under `HEADINGS`, whose last two are there only with a baseline."""
    lines = []
    for name, score in report.scores.items():
        label = f"{name} (a model's judgement)" if score.source == "model" else name
        if score.mean is None:
            cells = [label, "none", "0", ""]
        else:
            span = f"{score.low:.3f} to {score.high:.3f}"
            cells = [label, f"{score.mean:.3f}", f"{score.count:,}", span]
        lines.append(
            cells + (_change(report.comparison.scores.get(name)) if report.comparison else [])
        )
    return lines


def _change(change: Difference | None) -> list[str]:
    if change is None:
        return ["", "nothing to compare"]
    verdict = "within noise" if change.within_noise else "better" if change.mean > 0 else "worse"
    return [
        f"{change.mean:+.3f} ({change.low:+.3f} to {change.high:+.3f})",
        f"{verdict}, p = {change.p:.2g} on {counted(change.count, 'pair')}",
    ]


def baseline_note(report: Findings) -> str:
    if (comparison := report.comparison) is None:
        return ""
    left = f" Left out as new or changed: {counted(comparison.unpaired, 'case')}."
    return f"The baseline is {comparison.baseline}." + left * bool(comparison.unpaired)


def troubles_of(row: Row) -> list[str]:
    missed = (f"missed the record: {it['tool']}({text_of(it['arguments'])})" for it in row.misses)
    return [*filter(None, [row.error]), *missed]


def shortfalls_of(row: Row) -> list[str]:
    return [
        f"{name} {value:g}" + (f" ({row.reasons[name]})" if name in row.reasons else "")
        for name, value in row.scores.items()
        if value < 1
    ]
