"""Hooks: a user's code that observes a run's events, and can neither delay nor change the run."""

from collections.abc import Callable

from steadrun.events.base import Record


class Hooks:
    """Override the moments that interest you, with plain or async methods.

    Each is given the record that marks the moment, shortly after it was committed.
    """

    def on_event(self, record: Record) -> object:
        """Every event, of the run and of its children."""

    def before_round(self, record: Record) -> object:
        """A model call, and the tool calls that it asks for, begin."""

    def after_round(self, record: Record) -> object:
        """The reply and all its tool calls are in."""

    def before_model(self, record: Record) -> object:
        """The model is asked, for a round or for the closing summary."""

    def after_model(self, record: Record) -> object:
        """The model replied, or failed for good."""

    def before_tool(self, record: Record) -> object:
        """A tool starts."""

    def after_tool(self, record: Record) -> object:
        """A tool returned, failed or timed out."""

    def on_compression(self, record: Record) -> object:
        """The conversation was compressed."""

    def on_waiting(self, record: Record) -> object:
        """A call needs a person: an approval, a doubt or a question. Also in children."""

    def on_exit(self, record: Record) -> object:
        """The run ended."""


Hook = Hooks | Callable[[Record], object]
