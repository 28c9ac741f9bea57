"""Memory: working (one run), session (a conversation or a tree) and persistent (a namespace)."""

from steadrun.projections.memory.following import catch_up, rebuild

__all__ = ["catch_up", "rebuild"]
