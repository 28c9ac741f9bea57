"""`terminal_exec`, as the model sees it."""

import hashlib
import shutil
from dataclasses import replace
from pathlib import PurePath
from tempfile import TemporaryDirectory
from typing import Annotated

from pydantic import Field, JsonValue

from steadrun.settings import load_settings
from steadrun.tools.context import ToolContext
from steadrun.tools.function import tool
from steadrun.tools.output.compression import compress
from steadrun.tools.project import Project
from steadrun.tools.results import ToolError, ToolOutput
from steadrun.tools.screening import Screening, screened_by
from steadrun.tools.terminal import process
from steadrun.tools.terminal.allowlist import Purpose, canonical
from steadrun.tools.terminal.environment import environment, git_identity
from steadrun.tools.terminal.policy import CommandRuling, judge
from steadrun.tools.terminal.sandbox import Access, NoSandbox, Sandbox, confinement, find_sandbox

_ACCESS: dict[Purpose | None, Access] = {"inspect": "read", "check": "files", None: "all"}


def _screen(command: str, cwd: str | None, context: ToolContext, **_: object) -> Screening:
    verdict, sandbox = judge(command, cwd, Project.here(context)), _sandbox()
    if _is_free(verdict, sandbox):
        return Screening(effect="read")
    unconfined = f"It would run with your rights and the network, since {sandbox}."
    reason = "" if isinstance(sandbox, Sandbox) else unconfined
    return Screening(effect="write", approval=True, reason=reason)


def _is_free(verdict: CommandRuling, sandbox: Sandbox | NoSandbox) -> bool:
    """A check runs the project's code, which the model may have written."""
    confined = verdict.purpose == "check" and isinstance(sandbox, Sandbox)
    return confined or verdict.purpose == "inspect"


def _sandbox() -> Sandbox | NoSandbox:
    try:
        return find_sandbox()
    except NoSandbox as why:
        if load_settings().sandbox == "required":
            raise ToolError(f"STEADRUN_SANDBOX is required, and {why}.", "unavailable") from None
        return why


@screened_by(_screen)
@tool(effect="write")
def terminal_exec(
    command: str,
    context: ToolContext,
    cwd: str | None = None,
    timeout: Annotated[float, Field(gt=0, le=120)] = 30,
) -> ToolOutput:
    """Run a command in the project, without network or input.

    One plain command that reads (ls, cat, grep, find, git status, diff, log) or that tests, lints
    or type-checks runs at once. Anything else, even a pipe or `&&`, waits for a person.
    """
    project = Project.here(context)
    # Judged again: a link or a glob may mean something else by now.
    verdict, found = judge(command, cwd, project), _sandbox()
    if not _is_free(verdict, found) and not context._approved:
        raise ToolError("this command needs a person's approval.", "needs-confirmation")
    sandbox = found if isinstance(found, Sandbox) else None
    finished = _run(verdict, project, sandbox, timeout, context)
    ending = finished.ending
    facts: dict[str, JsonValue] = {
        "command_sha256": hashlib.sha256(command.encode()).hexdigest(),
        "outcome": f"exit {ending}" if isinstance(ending, int) else ending,
        "seconds": finished.seconds,
        "output_bytes": finished.size,
        "sandboxed": sandbox is not None,
    }
    if isinstance(ending, int):
        words = verdict.words and canonical([PurePath(verdict.words[0]).name, *verdict.words[1:]])
        heading = f"Exit code {ending}." if ending else ""
        return replace(compress(words, finished.output, heading, context), facts=facts)
    why = f"timed out after {timeout:g} s" if ending == "timeout" else "was cancelled"
    output = compress([], finished.output, f"the command {why}. Its output until then:", context)
    return replace(output, failure=ending, facts=facts)


def _run(
    verdict: CommandRuling,
    project: Project,
    sandbox: Sandbox | None,
    seconds: float,
    context: ToolContext,
) -> process.Finished:
    argv, access = verdict.argv, _ACCESS[verdict.purpose]
    variables = environment(project.root, project_programs=access != "read")
    if "/" not in argv[0] and not shutil.which(argv[0], path=variables["PATH"]):
        raise ToolError(f"{argv[0]} is not installed.", "not-found")
    if access == "all" and "git" in argv[-1]:
        variables |= git_identity(project.root)
    if sandbox:
        # Git would take a hidden file for a changed one, and it prints only what it tracks.
        hide_env = not (argv[0] == "git" and (project.root / ".git").exists())
        mounts = confinement(project, verdict.cwd, access, variables, hide_env)
        argv = [sandbox.program, *sandbox.options, *mounts, *argv]
    with TemporaryDirectory(prefix="steadrun-", ignore_cleanup_errors=True) as scratch:
        variables["HOME"] = "/tmp" if sandbox else scratch
        return process.run(argv, verdict.cwd, variables, seconds, context.stop, context._scrub.text)
