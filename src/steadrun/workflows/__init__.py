"""Durable workflows: plain async functions whose steps are calls, children and waits of a run."""
