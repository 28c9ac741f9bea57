"""Every way in which a run ends without an answer, and what it then says."""

from collections.abc import Mapping
from dataclasses import dataclass

from steadrun.events.failures import Failure, FailureKind
from steadrun.events.run import Ending, RunEnded
from steadrun.events.spending import Budget


@dataclass(frozen=True)
class Stop:
    status: Ending
    reason: str
    kind: FailureKind
    message: str

    def ending(self, output: str = "") -> RunEnded:
        return RunEnded(
            status=self.status,
            reason=self.reason,
            output=output if output.strip() else f"The run stopped: {self.message}",
            error=Failure(kind=self.kind, message=self.message),
        )

    def ending_with_tally(self, tools_used: Mapping[str, int]) -> RunEnded:
        """End with what is known when the model could not write the summary."""
        tally = ", ".join(f"{name} ({times})" for name, times in tools_used.items()) or "none"
        return self.ending(f"The run stopped: {self.message}\n\nTools used: {tally}.")


CANCELLED = Stop("aborted", "cancelled", "cancelled", "it was cancelled.")
REFUSED = Stop("blocked", "refusal", "permission-denied", "the model refused to answer.")

OUT_OF_ROUNDS = Stop("blocked", "rounds", "partial", "it used all the rounds in its budget.")
LOOPING = Stop("blocked", "loop", "partial", "it was in a loop, repeating calls and results.")
CUT_OFF = Stop("blocked", "output_limit", "partial", "the model's reply hit its output limit.")
SILENT = Stop("error", "empty_replies", "provider-error", "the model kept sending empty replies.")

OUT_OF_TOKENS = Stop("blocked", "tokens", "partial", "its token budget cannot pay for more.")
OUT_OF_MONEY = Stop("blocked", "usd", "partial", "its money budget cannot pay for more.")

SUMMARISED = {
    stop.reason: stop
    for stop in (OUT_OF_ROUNDS, LOOPING, CUT_OFF, SILENT, OUT_OF_TOKENS, OUT_OF_MONEY)
}
"""The stops that earn one more model call, to say what was found."""


def out_of_time(budget: Budget) -> Stop:
    return Stop("timeout", "seconds", "timeout", f"it used its {budget.seconds:g} seconds.")


def crashing(times: int) -> Stop:
    message = f"its process died {times} times in a row with no progress."
    return Stop("error", "crashes", "host-failure", message)


def model_failed(failure: Failure) -> Stop:
    return Stop("error", "model_failure", failure.kind, failure.message)


def misshapen(name: str, problem: str) -> Stop:
    message = f"the model's answer is not a valid {name}, even when asked again: {problem}"
    return Stop("error", "invalid_output", "invalid-input", message)


def check_failed(what: str, problem: str) -> Stop:
    return Stop("error", "check_failure", "internal-error", f"its {what} failed: {problem}")
