"""The prompt lab."""
