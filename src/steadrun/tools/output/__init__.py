"""Making output small enough for a model, while the log keeps the rest."""
