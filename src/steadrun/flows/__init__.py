"""Flows: typed blocks joined by edges, their documents and their design."""
