"""From a model string to the endpoint that serves it. Imports no SDK."""

from dataclasses import dataclass, field
from functools import cached_property
from hashlib import blake2b
from urllib.parse import urlsplit

from pydantic import SecretStr

from steadrun.errors import SetupError
from steadrun.events.profile import Profile
from steadrun.providers.overrides import Overrides, overrides_of
from steadrun.providers.vendors import FAKE as FAKE
from steadrun.providers.vendors import VENDORS, vendor_of
from steadrun.settings import Settings

PROXY = "proxy"
CHOICES = (
    "openai:NAME, anthropic:NAME, gemini:NAME, deepseek:NAME, ollama:NAME, "
    "openai-chat:NAME (any Chat Completions server), or fake (scripted, for tests)"
)
OLLAMA_PORT = 11434


@dataclass(frozen=True)
class Endpoint:
    """A vendor's address, a key and the limits that all their callers share."""

    vendor: str
    base_url: str = field(repr=False)
    api_key: str = field(repr=False)
    concurrency: int
    timeout: float
    retry_base: float
    breaker_seconds: float
    requests_per_minute: int | None = None
    tokens_per_minute: int | None = None
    overrides: Overrides = ()

    @cached_property
    def name(self) -> str:
        """Equal for equal endpoints, and safe to show."""
        identity = f"{self!r}{self.base_url} {self.api_key}"
        return f"{self.vendor}-{blake2b(identity.encode(), digest_size=8).hexdigest()}"

    @property
    def address(self) -> str:
        """The host and port, without any credentials in the URL."""
        return urlsplit(self.base_url).netloc.rpartition("@")[2]


def chosen_model(*preferences: str | None) -> str:
    """Return the first model that is given, once it is known to be well formed."""
    model = next((choice.strip() for choice in preferences if choice is not None), None)
    if model is None:
        raise SetupError(f"no model is set: give one, or set STEADRUN_MODEL, to {CHOICES}")
    if model.lower() == FAKE:
        return FAKE
    vendor, colon, name = (part.strip() for part in model.partition(":"))
    vendor = vendor.lower()
    if vendor not in VENDORS or (colon and not name) or not name.isprintable():
        raise SetupError(f"unknown model {model!r}: use {CHOICES}")
    return f"{vendor}:{name or VENDORS[vendor].default_model}"


def routes_of(profile: Profile, settings: Settings) -> dict[str, Endpoint]:
    """Return every endpoint that a run may call, under the name by which its router knows it."""
    models = [model for model in profile.models if model != FAKE]
    if models and profile.output and settings.structured_proxy_url:
        # The proxy may be the only one to hold a vendor's key. It then gets all its calls.
        direct = (model for model in models if has_key(vendor_of(model), settings))
        return {PROXY: proxy_of(settings)} | {m: endpoint_of(m, settings) for m in direct}
    return {model: endpoint_of(model, settings) for model in models}


def has_key(vendor: str, settings: Settings) -> bool:
    """True also of a vendor that needs none."""
    variables = VENDORS[vendor].key_variables
    return not variables or any(_secret(getattr(settings, name.lower())) for name in variables)


def endpoint_of(model: str, settings: Settings) -> Endpoint:
    name = vendor_of(model)
    vendor = VENDORS[name]
    if not has_key(name, settings):
        hint = " (any text, for a local server)" if name == "openai-chat" else ""
        raise SetupError(f"{model} needs a key: set {' or '.join(vendor.key_variables)}{hint}")
    keys = (
        _key(variable, getattr(settings, variable.lower())) for variable in vendor.key_variables
    )
    given = getattr(settings, vendor.url_variable.lower()) or vendor.default_url
    url = _http_url(vendor.url_variable, _ollama_url(given) if name == "ollama" else given)
    overrides = tuple(entry for entry in overrides_of(settings) if vendor_of(entry[0]) == name)
    return _endpoint(name, url.rstrip("/"), next(filter(None, keys), ""), overrides, settings)


def proxy_of(settings: Settings) -> Endpoint:
    url = _http_url("STEADRUN_STRUCTURED_PROXY_URL", settings.structured_proxy_url or "")
    token = _key("STEADRUN_STRUCTURED_PROXY_TOKEN", settings.structured_proxy_token)
    return _endpoint(PROXY, url, token, overrides_of(settings), settings)


def _endpoint(
    vendor: str, url: str, key: str, overrides: Overrides, settings: Settings
) -> Endpoint:
    return Endpoint(
        vendor=vendor,
        base_url=url,
        api_key=key,
        concurrency=settings.model_concurrency,
        timeout=settings.model_timeout_seconds,
        retry_base=settings.retry_base_seconds,
        breaker_seconds=settings.breaker_seconds,
        requests_per_minute=settings.model_requests_per_minute,
        tokens_per_minute=settings.model_tokens_per_minute,
        overrides=overrides,
    )


def _secret(value: SecretStr | None) -> str:
    return value.get_secret_value().strip() if value else ""


def _key(variable: str, value: SecretStr | None) -> str:
    key = _secret(value)
    if not (key.isascii() and key.isprintable()):
        raise SetupError(f"{variable} holds characters that no key has: copy it again")
    return key


def _ollama_url(host: str) -> str:
    """As Ollama reads OLLAMA_HOST: without a scheme, the host and the port have defaults."""
    if "://" not in host:
        address, slash, path = host.partition("/")
        if ":" not in address.rpartition("]")[2]:
            address += f":{OLLAMA_PORT}"
        host = f"http://{'127.0.0.1' if address.startswith(':') else ''}{address}{slash}{path}"
    return host.rstrip("/").removesuffix("/v1") + "/v1"


def _http_url(variable: str, url: str) -> str:
    try:
        parts = urlsplit(url)
        usable = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        usable = False
    if not usable or not url.isprintable() or " " in url:
        raise SetupError(f"{variable} must be an http:// or https:// URL with a host")
    return url
