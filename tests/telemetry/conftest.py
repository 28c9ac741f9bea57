"""A collector on loopback that decodes real OTLP."""

import threading
from contextlib import suppress
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from opentelemetry.proto.collector.metrics.v1.metrics_service_pb2 import ExportMetricsServiceRequest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from steadrun.runtime import telemetry


def plain(attributes):
    return {one.key: getattr(one.value, one.value.WhichOneof("value")) for one in attributes}


@dataclass
class Span:
    name: str
    trace: str
    id: str
    parent: str
    attributes: dict
    resource: dict
    raw: object


class Collector(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.spans, self.metrics, self.bodies, self.headers = [], [], b"", []
        self.status, self.hangs = 200, False
        self.refuses = lambda body: None
        self.asked, self.closing = threading.Event(), threading.Event()

    def take_spans(self, request):
        for group in request.resource_spans:
            for span in (span for scope in group.scope_spans for span in scope.spans):
                ids = (one.hex() for one in (span.trace_id, span.span_id, span.parent_span_id))
                about = plain(span.attributes), plain(group.resource.attributes)
                self.spans.append(Span(span.name, *ids, *about, span))

    def named(self, name):
        return [span for span in self.spans if span.name == name]

    def points(self, name, **labels):
        """The data points of a metric whose labels end in those names."""
        for metric in self.metrics:
            for point in getattr(metric, metric.WhichOneof("data")).data_points:
                has = {key.rpartition(".")[2]: v for key, v in plain(point.attributes).items()}
                if metric.name == name and labels.items() <= has.items():
                    yield point


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        collector, body = self.server, self.rfile.read(int(self.headers["Content-Length"]))
        status, hangs = collector.status, collector.hangs
        status = collector.refuses(body) or status
        collector.asked.set()
        if hangs:
            collector.closing.wait(60)
        elif status == 200:
            collector.bodies += body
            collector.headers.append(self.headers)
            if self.path == "/v1/traces":
                collector.take_spans(ExportTraceServiceRequest.FromString(body))
            else:
                for group in ExportMetricsServiceRequest.FromString(body).resource_metrics:
                    collector.metrics += (m for scope in group.scope_metrics for m in scope.metrics)
        with suppress(ConnectionError):
            self.send_response(status)
            self.send_header("Content-Length", "0")
            self.end_headers()

    def log_message(self, *_):
        pass


@pytest.fixture
def collector(monkeypatch):
    with Collector() as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", server.url)
        monkeypatch.delenv("TRACEPARENT", raising=False)
        monkeypatch.setattr(telemetry, "EXPORT_SECONDS", 0.02)
        yield server
        server.closing.set()
        server.shutdown()
