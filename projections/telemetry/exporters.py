"""The OTLP exporters. They read their endpoint, headers and certificates themselves."""

from importlib import import_module
from typing import Any

from opentelemetry.sdk.resources import SERVICE_NAME, OTELResourceDetector, Resource

from steadrun.errors import SetupError
from steadrun.projections.telemetry.destinations import Signal, otlp_setting

_PACKAGES = {"http/protobuf": "http", "grpc": "grpc"}
_CLASSES = {
    "TRACES": ("trace_exporter", "OTLPSpanExporter"),
    "METRICS": ("metric_exporter", "OTLPMetricExporter"),
}


def exporter_for(signal: Signal) -> Any:
    protocol = otlp_setting(signal, "PROTOCOL") or "http/protobuf"
    if protocol not in _PACKAGES:
        raise SetupError(f"OTEL_EXPORTER_OTLP_PROTOCOL is {protocol!r}: use http/protobuf or grpc")
    module, name = _CLASSES[signal]
    try:
        found = import_module(f"opentelemetry.exporter.otlp.proto.{_PACKAGES[protocol]}.{module}")
    except ImportError:
        raise SetupError(
            "OTLP over gRPC needs an extra: pip install 'steadrun[otlp-grpc]'"
        ) from None
    try:
        return getattr(found, name)()
    except (ValueError, OSError) as error:
        raise SetupError(f"an OTEL_EXPORTER_OTLP_* variable is wrong: {error}") from None


def our_resource() -> Resource:
    is_named = SERVICE_NAME in OTELResourceDetector().detect().attributes
    return Resource.create({} if is_named else {SERVICE_NAME: "steadrun"})
