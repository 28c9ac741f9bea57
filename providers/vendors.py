"""The vendors that a model string can name."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Vendor:
    default_model: str
    url_variable: str
    default_url: str
    key_variables: tuple[str, ...] = ()
    """The first that is set counts."""
    catalogue: str | None = None
    """Its id in genai-prices."""


_OPENAI = Vendor(
    "gpt-5.5", "OPENAI_BASE_URL", "https://api.openai.com/v1", ("OPENAI_API_KEY",), "openai"
)

VENDORS = {
    "openai": _OPENAI,
    "openai-chat": _OPENAI,
    "anthropic": Vendor(
        "claude-sonnet-5-5",
        "ANTHROPIC_BASE_URL",
        "https://api.anthropic.com",
        ("ANTHROPIC_API_KEY",),
        "anthropic",
    ),
    "gemini": Vendor(
        "gemini-3.8-flash",
        "GOOGLE_GEMINI_BASE_URL",
        "https://generativelanguage.googleapis.com",
        ("GEMINI_API_KEY", "GOOGLE_API_KEY"),
        "google",
    ),
    "deepseek": Vendor(
        "deepseek-flash",
        "DEEPSEEK_BASE_URL",
        "https://api.deepseek.com",
        ("DEEPSEEK_API_KEY",),
        "deepseek",
    ),
    "ollama": Vendor("qwen3", "OLLAMA_HOST", "http://127.0.0.1:11434"),
}

FAKE = "fake"


def vendor_of(model: str) -> str:
    return model.partition(":")[0]


def name_of(model: str) -> str:
    """The name by which its vendor knows a model."""
    return model.partition(":")[2]
