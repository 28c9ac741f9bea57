"""The ready-made endpoints: where each is, and the variables that hold its address and key."""

from dataclasses import dataclass
from typing import Literal

Api = Literal["openai", "openai-chat", "anthropic", "gemini"]
"""A wire protocol: Responses, Chat Completions, Messages or generateContent."""


@dataclass(frozen=True)
class Vendor:
    api: Api
    default_model: str
    """Blank where the names are the user's own."""
    url_variable: str
    default_url: str
    key_variables: tuple[str, ...] = ()
    """The first that is set counts."""
    catalogue: str | None = None
    """Its id in genai-prices."""
    needs_key: bool = True
    cloud_variables: tuple[str, ...] = ()
    """The prefixes of those that a cloud's credential chain reads."""


def _hosted(prefix: str, url: str, model: str, catalogue: str, api: Api = "openai-chat") -> Vendor:
    return Vendor(api, model, f"{prefix}_BASE_URL", url, (f"{prefix}_API_KEY",), catalogue)


VENDORS = {
    "openai": _hosted("OPENAI", "https://api.openai.com/v1", "gpt-5.5", "openai", "openai"),
    "openai-chat": _hosted("OPENAI", "https://api.openai.com/v1", "gpt-5.5", "openai"),
    "anthropic": _hosted(
        "ANTHROPIC", "https://api.anthropic.com", "claude-sonnet-5-5", "anthropic", "anthropic"
    ),
    "gemini": Vendor(
        "gemini",
        "gemini-3.8-flash",
        "GOOGLE_GEMINI_BASE_URL",
        "https://generativelanguage.googleapis.com",
        ("GEMINI_API_KEY", "GOOGLE_API_KEY"),
        "google",
    ),
    "deepseek": _hosted("DEEPSEEK", "https://api.deepseek.com", "deepseek-flash", "deepseek"),
    "ollama": Vendor(
        "openai-chat", "qwen3", "OLLAMA_HOST", "http://127.0.0.1:11434", needs_key=False
    ),
    "azure": Vendor(
        "openai-chat",
        "",
        "AZURE_OPENAI_ENDPOINT",
        "",
        ("AZURE_OPENAI_API_KEY",),
        "azure",
        needs_key=False,
        cloud_variables=("AZURE_", "OPENAI_API_VERSION"),
    ),
    "bedrock": Vendor(
        "openai-chat",
        "global.anthropic.claude-sonnet-5-5",
        "AWS_ENDPOINT_URL_BEDROCK_RUNTIME",
        "",
        ("AWS_BEARER_TOKEN_BEDROCK",),
        "aws",
        needs_key=False,
        cloud_variables=("AWS_",),
    ),
    "vertex": Vendor(
        "gemini",
        "gemini-3.8-flash",
        "GOOGLE_VERTEX_BASE_URL",
        "",
        catalogue="google",
        needs_key=False,
        cloud_variables=("GOOGLE_CLOUD_", "GOOGLE_APPLICATION_", "ANTHROPIC_VERTEX_", "CLOUD_ML_"),
    ),
    "openrouter": _hosted(
        "OPENROUTER", "https://openrouter.ai/api/v1", "openai/gpt-5.5", "openrouter"
    ),
    "groq": _hosted("GROQ", "https://api.groq.com/openai/v1", "openai/gpt-oss-120b", "groq"),
    "mistral": _hosted("MISTRAL", "https://api.mistral.ai/v1", "mistral-large-latest", "mistral"),
    "xai": _hosted("XAI", "https://api.x.ai/v1", "grok-4.7", "x-ai"),
    "vllm": Vendor(
        "openai-chat",
        "",
        "VLLM_BASE_URL",
        "http://127.0.0.1:8000/v1",
        ("VLLM_API_KEY",),
        needs_key=False,
    ),
}

VARIABLES = {name for it in VENDORS.values() for name in (it.url_variable, *it.key_variables)}

FAKE = "fake"
PROXY = "proxy"


def vendor_of(model: str) -> str:
    """The name of a model's endpoint."""
    return model.partition(":")[0]


def name_of(model: str) -> str:
    """The name by which its endpoint knows a model."""
    return model.partition(":")[2]
