"""The events of flows."""
