"""What the MCP conformance suite starts: an agent that calls each of a server's tools once."""

import json
import os
import sys
from urllib.parse import parse_qs, urlsplit

import httpx2
from mcp.client.auth import AuthorizationCodeResult, OAuthClientProvider
from mcp.client.auth.extensions import client_credentials
from mcp.shared.auth import OAuthClientInformationFull, OAuthClientMetadata

from steadrun import Agent, MCPServer
from steadrun.providers.scripted import smallest_value
from steadrun.testing import LocalRuntime, ScriptedModel, call

URL = sys.argv[-1]
SCENARIO = os.environ["MCP_CONFORMANCE_SCENARIO"]
GIVEN = json.loads(os.environ.get("MCP_CONFORMANCE_CONTEXT") or "{}")
CALLBACK = "http://localhost:3000/callback"
METADATA_URL = "https://conformance-test.local/client-metadata.json"
"""Only an id, which the suite expects. Nothing fetches it."""


class Storage:
    tokens = client = None

    async def get_tokens(self):
        return self.tokens

    async def set_tokens(self, tokens):
        self.tokens = tokens

    async def get_client_info(self):
        return self.client

    async def set_client_info(self, client):
        self.client = client


storage = Storage()


def as_a_service():
    if "private_key_pem" not in GIVEN:
        secret = GIVEN["client_secret"]
        return client_credentials.ClientCredentialsOAuthProvider(
            URL, storage, GIVEN["client_id"], secret
        )
    signer = client_credentials.SignedJWTParameters(
        issuer=GIVEN["client_id"],
        subject=GIVEN["client_id"],
        signing_key=GIVEN["private_key_pem"],
        signing_algorithm=GIVEN["signing_algorithm"],
    )
    return client_credentials.PrivateKeyJWTOAuthProvider(
        URL, storage, GIVEN["client_id"], signer.create_assertion_provider()
    )


def as_a_person():
    """The suite's authorization server consents at once, so no browser is needed."""
    answer = {}

    async def visit(url):
        async with httpx2.AsyncClient(trust_env=False) as browser:
            location = (await browser.get(url)).headers["location"]
        answer.update((name, it[0]) for name, it in parse_qs(urlsplit(location).query).items())

    async def come_back():
        return AuthorizationCodeResult(**answer)

    if "client_id" in GIVEN:
        storage.client = OAuthClientInformationFull(
            client_id=GIVEN["client_id"],
            client_secret=GIVEN.get("client_secret"),
            redirect_uris=[CALLBACK],
            token_endpoint_auth_method="client_secret_basic",
        )
    metadata = OAuthClientMetadata(client_name="steadrun", redirect_uris=[CALLBACK])
    return OAuthClientProvider(
        URL, metadata, storage, visit, come_back, client_metadata_url=METADATA_URL
    )


def call_each_tool(request):
    tools = request.preamble.tools
    return [call(spec.name, **smallest_value(spec.parameters)) for spec in tools] or "No tools."


auth = as_a_service if "client-credentials" in SCENARIO else as_a_person
server = MCPServer(url=URL, effect="read", auth=auth if SCENARIO.startswith("auth/") else None)
with LocalRuntime() as runtime:
    result = runtime.run(Agent(model=ScriptedModel(call_each_tool, "Done."), tools=[server]), "Go.")
sys.exit(result.status != "success")
