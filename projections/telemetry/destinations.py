"""Where telemetry is to go, found out without importing OpenTelemetry."""

import os
import sys
from typing import Any, Literal

Signal = Literal["TRACES", "METRICS"]

CONTENT = "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT"


def otlp_setting(signal: Signal, name: str) -> str:
    return _variable(f"OTEL_EXPORTER_OTLP_{signal}_{name}") or _variable(
        f"OTEL_EXPORTER_OTLP_{name}"
    )


def has_endpoint(signal: Signal) -> bool:
    """Never true by default, though the SDK would fall back on a collector's usual address."""
    exporters = _variable(f"OTEL_{signal}_EXPORTER").lower() or "otlp"
    disabled = _variable("OTEL_SDK_DISABLED").lower() == "true"
    return bool(otlp_setting(signal, "ENDPOINT")) and "otlp" in exporters and not disabled


def users_provider(signal: Signal) -> Any:
    """Return the SDK's provider that the program made global, or None."""
    module, kind = ("trace", "Tracer") if signal == "TRACES" else ("metrics", "Meter")
    if (sdk := sys.modules.get(f"opentelemetry.sdk.{module}")) is None:
        return None
    provider = getattr(sys.modules[f"opentelemetry.{module}"], f"get_{kind.lower()}_provider")()
    return provider if isinstance(provider, getattr(sdk, f"{kind}Provider", ())) else None


def is_wanted(signal: Signal) -> bool:
    return has_endpoint(signal) or users_provider(signal) is not None


def wants_content() -> bool:
    return _variable(CONTENT).lower() in ("true", "span_only", "span_and_event")


def _variable(name: str) -> str:
    return os.environ.get(name, "").strip()
