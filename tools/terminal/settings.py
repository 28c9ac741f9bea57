"""Whether commands may run where there is no sandbox."""

from typing import Annotated, Literal

from pydantic import BeforeValidator, ValidationError
from pydantic_settings import BaseSettings

from steadrun.settings import Settings
from steadrun.tools.results import ToolError


class _TerminalSettings(BaseSettings):
    model_config = Settings.model_config

    sandbox: Annotated[Literal["auto", "required"], BeforeValidator(str.lower)] = "auto"


def sandbox_is_required() -> bool:
    try:
        return _TerminalSettings().sandbox == "required"
    except ValidationError:
        raise ToolError("STEADRUN_SANDBOX must be auto or required.", "unavailable") from None
