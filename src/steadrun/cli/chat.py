"""`steadrun chat`."""

import secrets
import shlex
import sys

from steadrun.cli import describe
from steadrun.cli.options import Model, Namespace, Ref, Session, Skill, Stream, runtime_for
from steadrun.cli.output import EXIT_WAITING, say, stderr
from steadrun.cli.watching import watch
from steadrun.inputs import read_line
from steadrun.kernel.signals import Approve, Reject
from steadrun.profiles.root import DEFAULT_AGENT
from steadrun.projections.result import Result
from steadrun.runtime.client import RunClient
from steadrun.runtime.starting import MAX_PROMPT_CHARACTERS

FAREWELLS = ("/exit", "/quit", "exit", "quit")


def chat(
    agent: Ref = DEFAULT_AGENT,
    model: Model = None,
    session: Session = None,
    skill: Skill = None,
    namespace: Namespace = None,
    stream: Stream = None,
) -> int:
    """Hold a conversation. Each message is a run of one session."""
    name = session or f"chat-{secrets.token_hex(4)}"
    live = sys.stdout.isatty() if stream is None else stream
    with runtime_for() as runtime:
        client = runtime.client
        found = client.prepare(agent, model, skill).agent
        say(f"Ctrl-D leaves. To come back, add --session {shlex.quote(name)}", "dim")
        while (prompt := _ask("> ")) is not None and prompt.lower() not in FAREWELLS:
            if not prompt:
                continue
            handle = client.start(
                found,
                prompt,
                stream=live,
                session=name,
                model=model,
                skill=skill,
                namespace=namespace,
            )
            result = _with_approvals(client, watch(handle, live, show_output=True), live)
            if result.status != "success":
                say("\n".join(describe.standing(result)))
            if result.status == "waiting":
                return EXIT_WAITING
    return 0


def _with_approvals(client: RunClient, result: Result, live: bool) -> Result:
    """Only a person at a terminal is asked: a piped line must never approve by accident."""
    while sys.stdin.isatty() and result.pending and result.pending[0].kind == "approval":
        item = result.pending[0]
        say(f"{describe.pending_call(item)} needs approval. {item.reason or ''}".strip())
        if (answer := _ask("Run it? [y/N] ")) is None:
            break
        decision = Approve if answer.lower() in ("y", "yes") else Reject
        handle = client.signal(result.run_id, decision(call=item.id), stream=live)
        result = watch(handle, live, show_output=True)
    return result


def _ask(question: str) -> str | None:
    if not sys.stdin.isatty():
        line = read_line(sys.stdin, MAX_PROMPT_CHARACTERS, "the prompt")
        return line.strip() if line else None
    try:
        return stderr.input(question, markup=False).strip()
    except EOFError:
        return None
