"""Gates that judge a stage by its log, and not by what it says of itself."""

from collections.abc import Callable
from dataclasses import asdict, dataclass
from functools import partial

from steadrun.events.store import Store
from steadrun.knowledge.collector import Collection, attempt_of
from steadrun.knowledge.scores import Scores, scores_of
from steadrun.profiles.strategies import Action, LogGate, StageResult, Verdict
from steadrun.projections.runs import load_run
from steadrun.wording import counted

PASS_FOR_CANDIDATES, PASS_OTHERWISE, RETRY_BAND = 60, 45, 20
FINDINGS_FOR_CANDIDATES = 3


@dataclass(frozen=True)
class WorkGate(LogGate):
    judge: Callable[[Collection, StageResult], Verdict]

    def __call__(self, result: StageResult, store: Store) -> Verdict:
        return self.judge(attempt_of(store, load_run(store, result.run_id)), result)


def action_for(scores: Scores, for_candidates: bool) -> tuple[Action, str]:
    mark = PASS_FOR_CANDIDATES if for_candidates else PASS_OTHERWISE
    explored = scores.depth >= 40 and scores.breadth >= 35
    shortfall = f"the analysis scored {scores.total:.0f} of the {mark} that it needs"
    if not scores.depth:  # Whatever else it scored, formatting alone earns nothing.
        return "retry" if scores.total >= mark - RETRY_BAND else "degrade", "it read no code."
    if for_candidates and scores.findings < FINDINGS_FOR_CANDIDATES:
        reason = (
            f"it has {counted(scores.findings, 'finding')}, and needs {FINDINGS_FOR_CANDIDATES}."
        )
        return "record_repair" if explored and scores.coherence >= 50 else "retry", reason
    if scores.total >= mark:
        return "pass", ""
    if scores.total < mark - RETRY_BAND:
        return "degrade", f"{shortfall}."
    if explored and scores.coherence < 50 and scores.evidence >= 60 and scores.findings >= 3:
        return "summary_rewrite", f"{shortfall}: give it headings, lists and more detail."
    return "retry", f"{shortfall}: read more of the code, and record what you find."


def _quality(work: Collection, result: StageResult, for_candidates: bool) -> Verdict:
    scores = scores_of(work, result.output)
    artifact = {
        "analysis": result.output,
        "findings": [
            {
                "finding": found.noted.text,
                **found.noted.details,
                "sources": list(map(str, found.citations)),
            }
            for found in work.findings
        ],
        "evidence": work.exploration,
        "snippets": {str(snippet): snippet.text for snippet in work.snippets},
        "graph_facts": [fact[:1000] for fact in work.graph_facts[:5]],
        "files": work.files,
        "scores": {**asdict(scores), "total": round(scores.total, 1)},
    }
    return Verdict(*action_for(scores, for_candidates), artifact)


def _rejections(work: Collection, result: StageResult) -> Verdict:
    submissions = [call for call in work.calls if call.tool == "knowledge_submit"]
    failed = [call for call in submissions if call.failed]
    if len(failed) >= 2 and len(failed) > len(submissions) - len(failed):
        return Verdict(
            "retry", f"{len(failed)} submissions were refused, the last because {failed[-1].output}"
        )
    return Verdict("pass")


quality = WorkGate(partial(_quality, for_candidates=False))
candidate_quality = WorkGate(partial(_quality, for_candidates=True))
rejections = WorkGate(_rejections)
