"""Memory's settings. The fold reads none of them."""

from typing import Annotated

from pydantic import Field, ValidationError
from pydantic_settings import BaseSettings

from steadrun.errors import SetupError
from steadrun.settings import PREFIX, Settings


class MemorySettings(BaseSettings):
    model_config = Settings.model_config

    memory_max_entries: Annotated[int, Field(ge=1, le=10_000_000)] | None = None
    """None leaves each namespace the limit that it last recorded."""
    memory_embeddings: bool = False
    memory_embedding_model: str = "Xenova/all-MiniLM-L6-v2"


def memory_settings() -> MemorySettings:
    try:
        return MemorySettings()
    except ValidationError as error:
        problem = error.errors()[0]
        variable = PREFIX + str(problem["loc"][0]).upper()
        raise SetupError(f"{variable} is {problem['input']!r}: {problem['msg']}") from None
