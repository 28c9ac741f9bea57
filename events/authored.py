"""The events of authored tools."""
