"""What is known of each model."""

from steadrun.events.profile import ModelLimits
from steadrun.settings import Settings


def limits_of(model: str, settings: Settings) -> ModelLimits:
    return ModelLimits()
