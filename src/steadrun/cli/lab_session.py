"""A session of the lab: run, review, take feedback, write the next prompt, and go round."""

import shlex
from typing import Any, TypeVar

from pydantic import BaseModel

from steadrun.cli import describe, lab_menus
from steadrun.cli.flow_design import follow
from steadrun.cli.options import runtime_for
from steadrun.cli.output import EXIT_FAILED, progress_bar, reserving_stdout, say, write, write_json
from steadrun.cli.runs import exit_code_of
from steadrun.errors import SetupError
from steadrun.flows.brief import Job
from steadrun.lab import evaluation, review, runs
from steadrun.lab.artifacts import Folder
from steadrun.lab.choices import Choices, language_of_locale, last_choices, provider_in
from steadrun.lab.manifests import Lab, Texts
from steadrun.profiles.root import Root
from steadrun.projections.result import Result
from steadrun.runtime.refs import flow_skill_ref
from steadrun.runtime.runtime import Runtime
from steadrun.settings import load_settings

M = TypeVar("M", bound=BaseModel)


class Session:
    def __init__(self, flags: Choices, last: bool, auto: bool, as_json: bool) -> None:
        settings = load_settings()
        self._root, self._auto, self._as_json = Root.of(settings), auto, as_json
        self._lab, texts = Lab.of(self._root), Texts.of(self._root)
        given = (flags.over(last_choices(self._lab.output)) if last else flags).checked(texts)
        usual = Choices(
            **dict(self._lab.defaults),
            language=language_of_locale(texts),
            provider=provider_in(settings.model),
            model=settings.model,
            lite_model=settings.lite_model,
        ).checked(texts)
        chosen = given.over(usual) if auto else lab_menus.completed(given, usual, texts)
        if not given.lite_model and chosen.provider != "fake":
            chosen = chosen.but(lite_model=chosen.lite_model or settings.lite_model)
        if chosen.mode == "run" and chosen.requirement is None:
            raise SetupError("--auto needs --requirement, or --last")
        self._choices = chosen.with_full_models()
        self._words = texts.words(str(chosen.language))
        self._report: dict[str, Any] = {}

    def work(self, guidance: str, run_id: str | None) -> int:
        with reserving_stdout(self._as_json), runtime_for() as runtime:
            try:
                self._lab.output.mkdir(parents=True, exist_ok=True)
                self._choices.save(self._lab.output)
            except OSError as error:
                raise SetupError(f"cannot write in {self._lab.output}: {error.strerror}") from None
            if self._choices.mode == "evaluate":
                code = self._evaluate(runtime, run_id)
            else:
                code, next_prompt = self._iterate(runtime, guidance, run_id)
                while next_prompt and not self._auto and lab_menus.confirm(self._words("again")):
                    code, next_prompt = self._iterate(runtime, next_prompt, None)
        if self._as_json:
            write_json(self._report)
        return code

    def _evaluate(self, runtime: Runtime, run_id: str | None) -> int:
        exam, model = (
            evaluation.Exam.of(self._root),
            self._choices.lite_model or self._choices.model,
        )
        with progress_bar() as bar:
            task = bar.add_task("scenarios", total=len(exam.cases.scenarios))
            run_id, found = evaluation.examine(
                runtime, exam, model, run_id, lambda done, _: bar.update(task, completed=done)
            )
        folder = Folder(runtime.store, self._lab.output, run_id)
        self._report = {"run_id": run_id, "status": "success", "folder": folder.path}
        report = folder.write_evaluation(found)
        self._report["evaluation"] = report
        write(report.as_markdown())
        write(self._words("verdict", verdict=report.verdict))
        write(self._words("saved", folder=folder.path))
        return EXIT_FAILED if report.verdict == "inconclusive" else 0

    def _iterate(self, runtime: Runtime, guidance: str, run_id: str | None) -> tuple[int, str]:
        """Return the exit code, and the next prompt if one was written."""
        choices, words = self._choices, self._words
        job = Job(request=str(choices.requirement), sample=choices.sample, guidance=guidance)
        ref = flow_skill_ref(str(choices.skill), choices.blocks or ())
        result = follow(runs.start(runtime, ref, job.as_prompt(), choices, run_id))
        while not self._auto and result.pending and result.pending[0].kind == "approval":
            call = result.pending[0]
            allowed = lab_menus.confirm(words("approve", call=describe.pending_call(call)))
            result = (runtime.approve if allowed else runtime.reject)(result.run_id, call.id)
        folder = Folder(runtime.store, self._lab.output, result.run_id)
        folder.write_run()
        stop = self._judge(result, folder)
        if result.pending or (self._auto and stop):
            say(words("stopped", why=stop))
            say("\n".join(describe.standing(result)))
            if result.pending:
                again = shlex.join(["steadrun", "lab", "--last", "--auto", "--id", result.run_id])
                say(words("carry_on", command=again))
            write(words("saved", folder=folder.path))
            return exit_code_of(result) or EXIT_FAILED, ""
        next_prompt = self._improve(runtime, result, folder, guidance)
        write(words("saved", folder=folder.path))
        return exit_code_of(result), next_prompt

    def _judge(self, result: Result, folder: Folder) -> str | None:
        """Show the assessment, and return why --auto would stop."""
        words, assessment = self._words, review.assessment_of(result)
        found = [assessment.status, *(reason.code for reason in assessment.reasons)]
        found += ["reconstructed_snapshots"] * folder.reconstructed
        warnings = [name for name in found if name in self._lab.auto.warn]
        self._report = {
            "run_id": result.run_id,
            "status": result.status,
            "folder": folder.path,
            "assessment": assessment,
            "warnings": warnings,
        }
        write(words("assessment", status=assessment.status))
        for reason in assessment.reasons:
            write(f"  {reason.code}: {words(f'weakness.{reason.code}')}")
        outcome = review.outcome_of(result)
        for block in outcome.get("preflight", outcome).get("proposed_blocks", ()):
            write(f"  {words('proposed', block=block['id'])}")
        for name in warnings if self._auto else ():
            say(words("warning", what=name))
        if result.status != "success":
            return result.status
        return next((name for name in found if name in self._lab.auto.stop), None)

    def _improve(self, runtime: Runtime, result: Result, folder: Folder, guidance: str) -> str:
        words, requirement = self._words, str(self._choices.requirement)
        skill = str(self._choices.skill)
        task = review.review_assignment(result, skill, requirement, self._lab.review, words)
        reviewed, own = self._have_written(runtime, task, review.SelfReview)
        folder.write_review(reviewed)
        write(f"\n{words('review')}: {own.summary}")
        for part in ("strengths", "weaknesses", "improvements"):
            if items := getattr(own, part):
                write("\n  - ".join([f"{words(part)}:", *items]))
        feedback = "" if self._auto else lab_menus.ask(words("feedback"))
        task = review.prompt_assignment(
            own, requirement, guidance, feedback, self._lab.synthesis, words
        )
        _, prompt = self._have_written(runtime, task, review.NextPrompt)
        folder.write_prompt(prompt, words)
        self._report |= {"self_review": own, "next_prompt": prompt}
        write(f"\n{words('next_prompt')}:\n{prompt.prompt}\n")
        return prompt.prompt

    def _have_written(
        self, runtime: Runtime, task: review.Assignment, form: type[M]
    ) -> tuple[Result, M]:
        result = follow(
            runs.start(runtime, review.REF, task.model_dump_json(), self._choices, None)
        )
        return result, form.model_validate(review.outcome_of(result) or dict(task.fallback))
