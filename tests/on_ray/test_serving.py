"""`steadrun mcp` under the official client, as a real process on Ray."""

import asyncio
import os

from mcp import Client, StdioServerParameters

from support.shell import STEADRUN, write

SHOP = """
    from steadrun import Agent, tool
    from steadrun.testing import ScriptedModel, call
    print("loading")

    @tool(approval=True)
    def refund(cents: int) -> str:
        print("this must not reach the wire")
        return f"refunded {cents}"

    model = ScriptedModel(call("refund", cents=5), lambda request: request.messages.last.text)
    agent = Agent("shop", model=model, instructions="Handles refunds.", tools=[refund])
    """


def test_the_official_client_runs_an_agent_and_settles_what_is_pending():
    arguments = ["mcp", "--allow-decisions", "--agent", str(write("shop.py", SHOP))]
    server = StdioServerParameters(command=STEADRUN[0], args=arguments, env=dict(os.environ))

    async def session():
        async with Client(server) as client:
            tools = {tool.name: tool for tool in (await client.list_tools()).tools}
            assert tools["shop"].description.endswith("Handles refunds.")
            assert tools["run_approve"].annotations.destructive_hint
            waiting = (
                await client.call_tool("shop", {"prompt": "go", "id": "r"})
            ).structured_content
            assert (await client.call_tool("run_pending", {})).structured_content == {
                "runs": [waiting]
            }
            refused = await client.call_tool("run_approve", {"run_id": "nope"})
            assert refused.is_error and "no run 'nope'" in refused.content[0].text
            return (await client.call_tool("run_approve", {"run_id": "r"})).structured_content

    assert asyncio.run(session())["output"] == "refunded 5"
