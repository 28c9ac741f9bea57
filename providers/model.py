"""What a run needs from a model, and what a provider needs from a vendor's adapter."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Protocol

from steadrun.events.failures import Failure, FailureKind
from steadrun.events.messages import AssistantMessage, Finish, Tokens
from steadrun.events.request import ModelRequest
from steadrun.events.run import ModelFailed, ModelReplied
from steadrun.providers.cards import Card

OnText = Callable[[int, str], None]
"""Takes a piece of the reply and its offset. A retry starts again from offset 0."""


class Model(Protocol):
    async def ask(
        self, request: ModelRequest, seconds: float | None, on_text: OnText | None
    ) -> ModelReplied | ModelFailed:
        """Report what came of the request, within `seconds` of work. Streams if given `on_text`."""
        ...


@dataclass(frozen=True, slots=True)
class Reply:
    message: AssistantMessage
    finish: Finish = "stop"
    tokens: Tokens = field(default_factory=Tokens)
    cost_usd: float | None = None
    """What the server says that it charged."""


class VendorError(Exception):
    """One attempt failed.

    `pause` is set when the vendor asked all its callers to slow down, and `stale_reasoning` when it
    refused the reasoning or the signatures in the history. It is `billed` unless the model is known
    not to have begun. An overflow may name the `window`. A prompt that a filter `blocked` is no
    fault, but a refusal.
    """

    def __init__(
        self,
        kind: FailureKind,
        message: str,
        pause: float | None = None,
        stale_reasoning: bool = False,
        billed: bool = False,
        window: int | None = None,
        blocked: bool = False,
    ) -> None:
        super().__init__(message)
        self.failure = Failure(kind=kind, message=message)
        self.pause, self.billed = pause, billed
        self.stale_reasoning, self.window, self.blocked = stale_reasoning, window, blocked


class Adapter(Protocol):
    async def complete(
        self, request: ModelRequest, card: Card, on_text: OnText | None, timeout: float
    ) -> Reply:
        """Ask the model once. Raise VendorError without a whole reply. `timeout` is on silence."""
        ...

    async def close(self) -> None: ...
