"""Traces and metrics, projected from the log. Only `sdk` and `exporters` import OpenTelemetry."""
