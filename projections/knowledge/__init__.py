"""Knowledge of a codebase: the evidence behind it, its recipes, and the phases that find it."""
