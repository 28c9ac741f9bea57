"""Vendors' adapters, and the reliability that is shared by all who call one endpoint."""
