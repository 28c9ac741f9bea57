"""The `graph` tool: declarations, calls and inheritance, from syntax trees."""
