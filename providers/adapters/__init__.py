"""One request through a vendor's SDK. Each SDK is imported only where it is used."""

from steadrun.providers.endpoints import Endpoint
from steadrun.providers.model import Adapter
from steadrun.providers.tokens import TokenSource
from steadrun.providers.vendors import PROXY, Api


def connect(endpoint: Endpoint, api: Api, tokens: TokenSource | None) -> Adapter:
    if endpoint.vendor == PROXY:
        from steadrun.providers.adapters.proxy import ProxyAdapter

        return ProxyAdapter(endpoint)
    if api == "anthropic":
        from steadrun.providers.adapters.anthropic import AnthropicAdapter

        return AnthropicAdapter(endpoint, tokens)
    if api == "gemini":
        from steadrun.providers.adapters.gemini import GeminiAdapter

        return GeminiAdapter(endpoint, tokens)
    from steadrun.providers.adapters.openai import OpenAIAdapter

    return OpenAIAdapter(endpoint, api, tokens)
