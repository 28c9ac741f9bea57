"""From a model string to the endpoint that serves it. Imports no SDK."""

from dataclasses import dataclass, field
from hashlib import blake2b
from urllib.parse import urlsplit

from steadrun.errors import SetupError
from steadrun.events.profile import Profile
from steadrun.providers.model import Adapter
from steadrun.settings import Settings

FAKE = "fake"
CHOICES = "openai-chat:NAME (any Chat Completions server), or fake (scripted, for tests)"


@dataclass(frozen=True)
class Endpoint:
    """A vendor's address, a key and the limits that all their callers share."""

    vendor: str
    base_url: str
    api_key: str = field(repr=False)
    concurrency: int
    timeout: float
    retry_base: float
    breaker_seconds: float

    @property
    def name(self) -> str:
        """Equal for equal endpoints, and safe to show."""
        digest = blake2b(f"{self!r}{self.api_key}".encode(), digest_size=8).hexdigest()
        return f"{self.vendor}-{digest}"

    def connect(self) -> Adapter:
        from steadrun.providers.openai_chat import OpenAIChat

        return OpenAIChat(self)


def chosen_model(*preferences: str | None) -> str:
    """Return the first model that is given, once it is known to be well formed."""
    model = next((choice.strip() for choice in preferences if choice is not None), None)
    if model is None:
        raise SetupError(f"no model is set: give one, or set STEADRUN_MODEL, to {CHOICES}")
    vendor, _, name = model.partition(":")
    if model.lower() == FAKE:
        return FAKE
    if vendor.lower() != "openai-chat" or not name.strip() or not name.isprintable():
        raise SetupError(f"unknown model {model!r}: use {CHOICES}")
    return f"{vendor.lower()}:{name.strip()}"


def routes_of(profile: Profile, settings: Settings) -> dict[str, Endpoint]:
    """Return every endpoint that a run may call, under the name by which its router knows it."""
    return {model: endpoint_of(model, settings) for model in profile.models if model != FAKE}


def endpoint_of(model: str, settings: Settings) -> Endpoint:
    key = settings.openai_api_key.get_secret_value().strip() if settings.openai_api_key else ""
    if not key:
        raise SetupError(f"{model} needs a key: set OPENAI_API_KEY (any text, for a local server)")
    if not (key.isascii() and key.isprintable()):
        raise SetupError("OPENAI_API_KEY holds characters that no key has: copy it again")
    return Endpoint(
        vendor=model.partition(":")[0],
        base_url=_http_url(
            "OPENAI_BASE_URL", settings.openai_base_url or "https://api.openai.com/v1"
        ),
        api_key=key,
        concurrency=settings.model_concurrency,
        timeout=settings.model_timeout_seconds,
        retry_base=settings.retry_base_seconds,
        breaker_seconds=settings.breaker_seconds,
    )


def _http_url(variable: str, url: str) -> str:
    try:
        parts = urlsplit(url)
        usable = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        usable = False
    if not usable:
        raise SetupError(f"{variable} must be an http:// or https:// URL with a host")
    return url.rstrip("/")
