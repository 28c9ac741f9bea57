"""The events of recipes, evidence and phases."""
