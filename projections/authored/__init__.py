"""Authored tools, as their streams and the runs that called them tell."""
