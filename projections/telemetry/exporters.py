"""The OTLP exporters. They read their endpoint, headers and certificates themselves."""

from collections.abc import Iterator
from contextlib import contextmanager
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


class LastFailure:
    """An exporter tells why an export failed only to the recorder of its own metrics."""

    def __init__(self, exporter: Any) -> None:
        self.status: int | str | None = None
        self._recorder = getattr(exporter, "_metrics", None)
        exporter._metrics = self

    @contextmanager
    def export_operation(self, count: int) -> Iterator[Any]:
        self.status = None
        assert self._recorder is not None
        with self._recorder.export_operation(count) as result:
            yield result
            statuses = (result.error_attrs or {}).values()
            self.status = next(iter(statuses), type(result.error).__name__)


def our_resource() -> Resource:
    is_named = SERVICE_NAME in OTELResourceDetector().detect().attributes
    return Resource.create({} if is_named else {SERVICE_NAME: "steadrun"})
