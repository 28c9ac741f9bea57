"""An MCP client. Only `server` may be imported without the `mcp` extra."""
