"""Uvicorn's HTTP protocol, with limits on connections that do not send a complete request."""

import asyncio
from typing import Any

from uvicorn.protocols.http.h11_impl import H11Protocol

HEADER_TIMEOUT = 10  # seconds
# With the connections that are accepted in one burst, this stays below 1,024 file descriptors.
MAX_CONNECTIONS = 256
BACKLOG = 128


class _CoalescingTransport:
    """Sends a response's headers and body in one write.

    A proxy cannot retry a request elsewhere if the process dies between the two.
    """

    def __init__(self, transport: asyncio.Transport) -> None:
        self._transport = transport
        self._pending = bytearray()

    def __getattr__(self, name: str) -> Any:
        return getattr(self._transport, name)

    def write(self, data: bytes) -> None:
        if not self._pending:
            asyncio.get_running_loop().call_soon(self._flush)
        self._pending += data

    def _flush(self) -> None:
        data, self._pending = self._pending, bytearray()
        if not self._transport.is_closing():
            self._transport.write(data)

    def close(self) -> None:
        self._flush()
        self._transport.close()


class LimitedProtocol(H11Protocol):
    """Uvicorn has no header timeout, and its own connection limit refuses the newest caller."""

    _header_timer: asyncio.TimerHandle

    def connection_made(self, transport: Any) -> None:
        super().connection_made(_CoalescingTransport(transport))  # type: ignore[arg-type]
        self._start_header_timer()
        if len(self.connections) > MAX_CONNECTIONS:
            evictable = [
                connection
                for connection in self.connections
                if isinstance(connection, LimitedProtocol) and connection._is_waiting_for_client()
            ]
            oldest = min(evictable, key=lambda connection: connection._header_timer.when())
            self.connections.discard(oldest)
            oldest.transport.abort()

    def on_response_complete(self) -> None:
        self._header_timer.cancel()
        self._start_header_timer()
        super().on_response_complete()

    def connection_lost(self, exc: Exception | None) -> None:
        self._header_timer.cancel()
        super().connection_lost(exc)

    def _start_header_timer(self) -> None:
        self._header_timer = self.loop.call_later(HEADER_TIMEOUT, self._close_if_idle)

    def _close_if_idle(self) -> None:
        if self._is_idle():
            self.transport.close()

    def _is_idle(self) -> bool:
        return self.cycle is None or self.cycle.response_complete

    def _is_waiting_for_client(self) -> bool:
        return self._is_idle() or self.cycle.more_body or self.flow.write_paused
