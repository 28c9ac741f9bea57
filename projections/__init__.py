"""Folds of the log: everything that anyone reads is derived here."""
