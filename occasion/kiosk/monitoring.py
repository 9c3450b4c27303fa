"""Prometheus metrics and the request log. Neither holds a photo, a query string or a token."""

import logging
import queue
import sys
import threading
import time
from collections.abc import Collection, Sized
from contextlib import suppress

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from occasion.kiosk.reloading import LiveCatalog

_POLLED_PATHS = ("/v1/mirror", "/healthz", "/metrics")  # Their successes are logged as DEBUG.
_METHODS = ("GET", "HEAD", "POST", "OPTIONS")
_MAX_QUEUED_LINES = 10_000
_logger = logging.getLogger("occasion.http")


def create_registry(catalog: LiveCatalog, sessions: Sized) -> CollectorRegistry:
    registry = CollectorRegistry()
    ProcessCollector(registry=registry)
    for name, description, read_value in (
        ("catalog_products", "Products that are served", lambda: len(catalog.current or ())),
        ("catalog_reloads", "Reloads since the start", lambda: catalog.reload_count),
        ("catalog_stale", "1 while the changed file cannot be loaded", lambda: catalog.is_stale),
        ("mirror_sessions", "Cameras that send frames", lambda: len(sessions)),
    ):
        Gauge(f"occasion_{name}", description, registry=registry).set_function(read_value)
    return registry


class MonitoringMiddleware:
    """Only the service's own `paths` are recorded, so that a caller's text never is."""

    def __init__(self, app: ASGIApp, registry: CollectorRegistry, paths: Collection[str]) -> None:
        self._app, self._paths = app, paths
        self._requests = Counter(
            "occasion_requests", "Requests", ["path", "status"], registry=registry
        )
        self._durations = Histogram(
            "occasion_request_duration_seconds", "Request durations", ["path"], registry=registry
        )

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        path = "/page" if scope["path"].startswith("/page/") else scope["path"]
        path = path if path in self._paths else "other"
        method = scope["method"] if scope["method"] in _METHODS else "other"
        status, start = 500, time.perf_counter()

        async def record_status(message: Message) -> None:
            nonlocal status
            status = message.get("status", status)
            await send(message)

        try:
            await self._app(scope, receive, record_status)
        finally:
            seconds = time.perf_counter() - start
            self._requests.labels(path, status).inc()
            self._durations.labels(path).observe(seconds)
            level = logging.DEBUG if status < 400 and path in _POLLED_PATHS else logging.INFO
            level = logging.WARNING if status >= 500 else level
            _logger.log(level, "%s %s %d %.0f ms", method, path, status, 1000 * seconds)


class _NonBlockingHandler(logging.Handler):
    """Writes to stderr from its own thread, and drops lines while nobody reads them.

    A full pipe would otherwise stop the service. `QueueListener` would hang at exit instead.
    """

    def __init__(self) -> None:
        super().__init__()
        self._lines: queue.Queue[str] = queue.Queue(_MAX_QUEUED_LINES)
        threading.Thread(target=self._write_lines, name="occasion-log", daemon=True).start()

    def emit(self, record: logging.LogRecord) -> None:
        with suppress(queue.Full):
            self._lines.put_nowait(self.format(record))

    def _write_lines(self) -> None:
        with suppress(OSError), open(sys.stderr.fileno(), "wb", 0, closefd=False) as stream:
            while True:
                stream.write(f"{self._lines.get()}\n".encode(errors="replace"))


def configure_logging(level: str) -> None:
    handler = _NonBlockingHandler()
    handler.setFormatter(logging.Formatter("%(asctime)s %(levelname)s %(name)s: %(message)s"))
    logging.getLogger().addHandler(handler)
    logging.getLogger("occasion").setLevel(level.upper())
