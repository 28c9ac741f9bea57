"""A report as one HTML page, which needs no script and no network."""

from collections.abc import Iterable, Sequence
from html import escape

from steadrun.evals import wording
from steadrun.evals.findings import Findings, Minimum

STYLE = """
:root { color-scheme: light dark; --mark: light-dark(#1f5fbf, #7db1ff) }
body { font: 15px/1.5 system-ui, sans-serif; max-width: 68rem; margin: 2rem auto; padding: 0 1rem }
table { border-collapse: collapse; width: 100%; margin: 1rem 0 }
tr { border-bottom: 1px solid #8884; text-align: left; vertical-align: top }
th, td { padding: .35rem .6rem }
td { overflow-wrap: anywhere } .bad { color: light-dark(#b3261e, #ff8a80) }
svg { width: 100%; max-width: 46rem } svg text { fill: currentColor; font-size: 13px }
"""
LEFT, WIDTH, LINE = 20, 660, 46


def page_of(report: Findings, minimum: Minimum) -> str:
    problems, lines = report.failures(minimum), wording.score_lines(report)
    changes = report.comparison.scores if report.comparison else {}
    worse = [
        (it.case, name, f"{it.before:g}", f"{it.after:g}", it.diff)
        for name, change in changes.items()
        for it in change.worse
    ]
    rows = sorted(
        report.rows,
        key=lambda row: (not wording.troubles_of(row), min(row.scores.values(), default=0)),
    )
    trials = (
        (
            row.case,
            ", ".join(f"{name} {value:g}" for name, value in row.scores.items()),
            row.output,
            "; ".join([*wording.troubles_of(row), *row.reasons.values()]),
            row.run_id or "",
        )
        for row in rows
    )
    verdict = f"It fails: {'; '.join(problems)}." if problems else "It passes."
    parts = [
        '<!doctype html><html lang="en"><meta charset="utf-8">',
        '<meta name="viewport" content="width=device-width">',
        f"<title>Evaluation {escape(report.name)}</title><style>{STYLE}</style><main>",
        f"<h1>Evaluation {escape(report.name)}</h1>",
        f'<p class="{"bad" * bool(problems)}"><strong>{escape(verdict)}</strong></p>',
        f"<p>{escape(wording.heading_of(report))}. Its id is {escape(report.id)}.",
        f"{escape(wording.baseline_note(report))}</p>",
        _chart(report, [line[0] for line in lines]),
        _table([it or "verdict" for it in wording.HEADINGS[: len(lines[0])]], lines),
        *["<h2>Worse than in the baseline</h2>"] * bool(worse),
        _table(("case", "scorer", "before", "after", "to compare"), worse) if worse else "",
        "<h2>Trials, the worst first</h2>",
        _table(("case", "scores", "answer", "notes", "run"), trials),
    ]
    return "\n".join(parts) + "</main></html>\n"


def _table(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    head = "".join(f"<th>{escape(it.capitalize())}</th>" for it in headings)
    body = ("<tr>" + "".join(f"<td>{escape(cell)}</td>" for cell in row) for row in rows)
    return "\n".join([f"<table><tr>{head}", *body, "</table>"])


def _chart(report: Findings, labels: list[str]) -> str:
    def x(value: float | None) -> str:
        return f"{LEFT + WIDTH * (value or 0):.1f}"

    bottom, marks = LINE * len(labels) + 6, []
    for tick in (0, 0.25, 0.5, 0.75, 1):
        marks.append(f'<path d="M{x(tick)} 0V{bottom}" stroke="#8884"/>')
        marks.append(f'<text x="{x(tick)}" y="{bottom + 16}" text-anchor="middle">{tick:g}</text>')
    for number, (label, score) in enumerate(zip(labels, report.scores.values(), strict=True)):
        y = LINE * number + 34
        marks.append(f'<text x="{LEFT + 6}" y="{y - 14}">{escape(label)}</text>')
        if score.mean is not None:
            bar = f'd="M{x(score.low)} {y}H{x(score.high)}" stroke-width="8" opacity=".4"'
            marks.append(f'<path {bar} stroke="var(--mark)"/>')
            marks.append(f'<circle cx="{x(score.mean)}" cy="{y}" r="6" fill="var(--mark)"/>')
    about = 'role="img" aria-label="Each mean, with its 95% interval"'
    return f'<svg viewBox="0 0 {2 * LEFT + WIDTH} {bottom + 22}" {about}>{"".join(marks)}</svg>'
