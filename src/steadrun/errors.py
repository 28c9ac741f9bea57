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
