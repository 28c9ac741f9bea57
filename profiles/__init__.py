"""Agents described as data."""
