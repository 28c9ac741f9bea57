"""Every exception of steadrun. Each holds one message, so it crosses processes whole."""

from pydantic import ValidationError

NEEDS_THE_STORE = "this needs the store itself: run it where STEADRUN_SERVER is not set"


class SteadrunError(Exception):
    """The base of steadrun's exceptions. The message is one line that says what to do."""


class SetupError(SteadrunError):
    """An agent, a setting or an input is wrong. Nothing was recorded."""


class UnknownRun(SteadrunError):
    """The store holds no run with that id."""


class Refused(SteadrunError):
    """The run's state does not allow the request. The run stays as it was."""


class StoreError(SteadrunError):
    """The store cannot be opened, read or written."""


class StoreBusy(StoreError):
    """The store failed in a way that may pass: a lock, a full disk, a lost connection."""


class Unreadable(StoreError):
    """One stream is damaged, or was written by a newer release. The others are not affected."""


class InDoubt(SteadrunError):
    """Raised by a tool that cannot tell whether it took effect. The call waits for a person."""


def explain(error: BaseException) -> str:
    """Return any exception as one line, without a stack."""
    if isinstance(error, ValidationError):
        problems = (
            (".".join(map(str, problem["loc"])), problem["msg"].removeprefix("Value error, "))
            for problem in error.errors()
        )
        return "; ".join(f"{place}: {text}" if place else text for place, text in problems)
    text = " ".join(str(error).split())
    if isinstance(error, SteadrunError):
        return text
    return f"{type(error).__name__}: {text}" if text else type(error).__name__


class StepFailed(SteadrunError):
    """A workflow's step failed, or was rejected."""

    def __init__(self, step: str, kind: str, message: str) -> None:
        super().__init__(step, kind, message)
        self.step, self.kind, self.message = step, kind, message

    def __str__(self) -> str:
        return f"the step {self.step} failed: {self.message}"


class NotDurable(SteadrunError):
    """A workflow's code did something that a resume could not do again."""


class Diverged(Refused):
    """A workflow's code no longer agrees with a run's log."""

    def __init__(self, run_id: str, seq: int, recorded: str, today: str) -> None:
        super().__init__(run_id, seq, recorded, today)
        self.run_id, self.seq, self.recorded, self.today = run_id, seq, recorded, today

    def __str__(self) -> str:
        return (
            f"run {self.run_id} cannot go on with this code: at event {self.seq} its log "
            f"{self.recorded}, and the code {self.today}. Put the change behind `run.patched`, or "
            "go back to the old code. Unchanged code may depend on a clock or on a set's order"
        )
