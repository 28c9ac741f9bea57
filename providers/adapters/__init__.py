"""One request through a vendor's SDK. Each SDK is imported only where it is used."""

from steadrun.providers.endpoints import PROXY, Endpoint
from steadrun.providers.model import Adapter


def connect(endpoint: Endpoint) -> Adapter:
    if endpoint.vendor == "anthropic":
        from steadrun.providers.adapters.anthropic import AnthropicAdapter

        return AnthropicAdapter(endpoint)
    if endpoint.vendor == "gemini":
        from steadrun.providers.adapters.gemini import GeminiAdapter

        return GeminiAdapter(endpoint)
    if endpoint.vendor == PROXY:
        from steadrun.providers.adapters.proxy import ProxyAdapter

        return ProxyAdapter(endpoint)
    from steadrun.providers.adapters.openai import OpenAIAdapter

    return OpenAIAdapter(endpoint)
