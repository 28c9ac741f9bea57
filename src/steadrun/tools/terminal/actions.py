"""`terminal_exec`, as the model sees it."""

import hashlib
import os
import shutil
from dataclasses import replace
from functools import partial
from pathlib import Path
from pkgutil import resolve_name
from tempfile import TemporaryDirectory
from typing import Annotated, Any

from pydantic import Field, JsonValue

from steadrun.credentials import secrets_among
from steadrun.events.authored import GrantRequest
from steadrun.events.scrub import Scrubber
from steadrun.settings import load_settings
from steadrun.tenancy import scoped
from steadrun.tools.context import ToolContext
from steadrun.tools.function import tool
from steadrun.tools.output.compression import compress
from steadrun.tools.project import Project
from steadrun.tools.results import ToolError, ToolOutput
from steadrun.tools.screening import ScreenedTool, Screening
from steadrun.tools.terminal import grants, process
from steadrun.tools.terminal.allowlist import behind_launchers, purpose_of
from steadrun.tools.terminal.environment import FOR_THE_NETWORK, environment, git_identity
from steadrun.tools.terminal.policy import CommandRuling, judge
from steadrun.tools.terminal.sandbox import (
    CACHE,
    Access,
    Beyond,
    Bubblewrap,
    NoSandbox,
    confinement,
    find_sandbox,
)
from steadrun.tools.terminal.syntax import plain_pieces
from steadrun.tools.terminal.terms import Terms
from steadrun.tools.terminal.toolchains import caches

MAX_SECONDS = 1800


class Terminal(ScreenedTool[..., ToolOutput]):
    def __init__(self, terms: Terms) -> None:
        @tool(effect="write")
        def terminal_exec(
            command: str,
            context: ToolContext,
            cwd: str | None = None,
            timeout: Annotated[float, Field(gt=0, le=MAX_SECONDS)] = 30,
        ) -> ToolOutput:
            """Run a command in the project, without input, and as a rule without the network.

            One plain command that reads (ls, cat, grep, find, git status, diff, log) or that tests,
            lints or type-checks runs at once. Anything else, even a pipe or `&&`, waits for a
            person unless they have allowed it.
            """
            return _execute(terms, command, context, cwd, timeout)

        super().__init__(terminal_exec, partial(_screen, terms))
        self._terms = terms

    def under(self, terms: Terms) -> "Terminal":
        return Terminal(terms)

    def __reduce__(self) -> tuple[Any, ...]:
        is_plain = self is terminal_exec
        return (
            (resolve_name, (f"{__name__}:terminal_exec",))
            if is_plain
            else (Terminal, (self._terms,))
        )


def _screen(
    terms: Terms, command: str, cwd: str | None, context: ToolContext, **_: object
) -> Screening:
    project, sandbox = _project(terms, context), _sandbox()
    verdict = judge(command, cwd, project, terms.allowed)
    if _is_free(verdict, sandbox):
        return Screening(effect="read")
    if _is_allowed(command, verdict, project, context):
        return Screening(effect="write")
    unconfined = f"It would run with your rights and the network, since {sandbox}."
    reason = "It would have the network." * terms.network
    targets = (_target(command, verdict, project),)
    return Screening(
        effect="write",
        approval=True,
        reason=reason if isinstance(sandbox, Bubblewrap) else unconfined,
        grants=GrantRequest(tool=grants.TOOL, revision=str(project.root), targets=targets),
    )


def _project(terms: Terms, context: ToolContext) -> Project:
    return replace(Project.here(context), mounted=tuple(_mounts(terms)))


def _mounts(terms: Terms) -> dict[Path, bool]:
    mounts = {Path(os.path.abspath(os.path.expanduser(m.path))): m.writable for m in terms.mounts}
    if lacking := next((path for path in mounts if not path.exists()), None):
        raise ToolError(f"the sandbox is to mount {lacking}, which does not exist.", "unavailable")
    return mounts


def _is_free(verdict: CommandRuling, sandbox: Bubblewrap | NoSandbox) -> bool:
    """A check runs the project's code, which the model may have written."""
    confined = verdict.purpose == "check" and isinstance(sandbox, Bubblewrap)
    return confined or verdict.purpose == "inspect"


def _is_allowed(
    command: str, verdict: CommandRuling, project: Project, context: ToolContext
) -> bool:
    standing = grants.standing(context._store, str(project.root)) if context._store else {}
    return verdict.allowed or _target(command, verdict, project) in standing


def _target(command: str, verdict: CommandRuling, project: Project) -> str:
    place = "" if verdict.cwd == project.root else f"{project.name_of(verdict.cwd)}/ $ "
    return place + command.strip()


def _sandbox() -> Bubblewrap | NoSandbox:
    try:
        return find_sandbox()
    except NoSandbox as why:
        if load_settings().sandbox == "required":
            raise ToolError(f"STEADRUN_SANDBOX is required, and {why}.", "unavailable") from None
        return why


def _execute(
    terms: Terms, command: str, context: ToolContext, cwd: str | None, timeout: float
) -> ToolOutput:
    project, found = _project(terms, context), _sandbox()
    # Judged again: a link or a glob may mean something else by now, and a grant may have gone.
    verdict = judge(command, cwd, project, terms.allowed)
    may_run = _is_free(verdict, found) or context._approved
    if not (may_run or _is_allowed(command, verdict, project, context)):
        raise ToolError("this command needs a person's approval.", "needs-confirmation")
    sandbox = found if isinstance(found, Bubblewrap) else None
    finished = _run(verdict, terms, project, sandbox, timeout, context)
    ending = finished.ending
    facts: dict[str, JsonValue] = {
        "command_sha256": hashlib.sha256(command.encode()).hexdigest(),
        "outcome": f"exit {ending}" if isinstance(ending, int) else ending,
        "seconds": finished.seconds,
        "output_bytes": finished.size,
        "sandboxed": sandbox is not None,
    }
    if isinstance(ending, int):
        words = verdict.words and behind_launchers(verdict.words)
        heading = f"Exit code {ending}." if ending else ""
        return replace(compress(words, finished.output, heading, context), facts=facts)
    why = f"timed out after {timeout:g} s" if ending == "timeout" else "was cancelled"
    output = compress([], finished.output, f"the command {why}. Its output until then:", context)
    return replace(output, failure=ending, facts=facts)


def _access(verdict: CommandRuling, approved: bool) -> Access:
    if verdict.purpose:
        return "read" if verdict.purpose == "inspect" else "files"
    # Nobody is looking, and a hook in .git would later run outside the sandbox.
    return "all" if approved or _uses_git(verdict) else "files"


def _uses_git(verdict: CommandRuling) -> bool:
    """Whether it changes history. A line that also only inspects with git does not."""
    pieces = plain_pieces(verdict.argv[-1]) or ()
    lines = ([word.text for word in piece.words] for piece, _ in pieces)
    return any(words[0] == "git" and not purpose_of(words) for words in lines)


def _run(
    verdict: CommandRuling,
    terms: Terms,
    project: Project,
    sandbox: Bubblewrap | None,
    seconds: float,
    context: ToolContext,
) -> process.Finished:
    argv, access = verdict.argv, _access(verdict, context._approved)
    variables = environment(project.root, project_programs=access != "read")
    if "/" not in argv[0] and not shutil.which(argv[0], path=variables["PATH"]):
        raise ToolError(f"{argv[0]} is not installed.", "not-found")
    if access == "all" and "git" in argv[-1]:
        variables |= git_identity(project.root)
    beyond, more = Beyond(_mounts(terms), network=False, cache=None, lent={}), dict[str, str]()
    if access != "read":
        cache = _cache_of(project, context.tenant)
        kept = caches(CACHE if sandbox else cache, sandbox is not None, terms.network)
        beyond = Beyond(beyond.mounts, terms.network, cache, kept.lent)
        more = kept.variables | _passed(terms)
    if sandbox:
        # Git would take a hidden file for a changed one, and it prints only what it tracks.
        hide_env = not (argv[0] == "git" and (project.root / ".git").exists())
        mounts = confinement(project, verdict.cwd, access, variables, hide_env, beyond)
        argv = [sandbox.program, *sandbox.options, *mounts, *argv]
    with TemporaryDirectory(prefix="steadrun-", ignore_cleanup_errors=True) as scratch:
        variables |= {**more, "HOME": "/tmp" if sandbox else scratch}
        finished = process.run(
            argv, verdict.cwd, variables, seconds, context.stop, context._scrub.text
        )
    hidden = Scrubber(secrets_among(_passed(terms)))
    return replace(finished, output=hidden.text(finished.output))


def _passed(terms: Terms) -> dict[str, str]:
    wanted = dict.fromkeys(FOR_THE_NETWORK if terms.network else ()) | dict(terms.variables)
    given = {name: os.environ.get(name) if it is None else it for name, it in wanted.items()}
    return {name: value for name, value in given.items() if value is not None}


def _cache_of(project: Project, tenant: str) -> Path:
    name = hashlib.sha256(os.fsencode(scoped(tenant, str(project.root)))).hexdigest()[:16]
    (folder := load_settings().anchored().home / "commands" / name).mkdir(
        parents=True, exist_ok=True
    )
    return folder


terminal_exec = Terminal(Terms())
