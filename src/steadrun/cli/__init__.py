"""The `steadrun` command."""
