"""HTTP for tools: the hosts that the user allows, and secrets that stay out of the log."""
