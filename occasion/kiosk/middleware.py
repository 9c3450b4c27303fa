"""ASGI middleware for access control and for limits on uploads and pending requests."""

import asyncio
import ipaddress
import secrets
from collections import deque
from dataclasses import dataclass, field

from starlette.datastructures import Headers
from starlette.exceptions import HTTPException
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from occasion.kiosk.errors import build_error_response

MAX_BODY_BYTES = 64 * 2**20
MAX_BUFFERED_BYTES = 4 * MAX_BODY_BYTES
MAX_PENDING_REQUESTS = 64
UPLOAD_TIMEOUT = 30  # seconds
_BUSY = "The service is busy. Try again shortly."
_TOO_LARGE = f"A request may have at most {MAX_BODY_BYTES >> 20} MiB. Send smaller photos."


@dataclass(frozen=True)
class Access:
    token: str | None = None
    origins: tuple[str, ...] = ()  # allowed values of the Origin header
    hosts: tuple[str, ...] = ()  # allowed host names besides localhost


def _is_allowed_host(host: str, access: Access) -> bool:
    """DNS rebinding needs a host name, so any IP address is allowed once a token is required."""
    name = (host[1:].partition("]") if host.startswith("[") else host.partition(":"))[0].lower()
    try:
        return ipaddress.ip_address(name).is_loopback or bool(access.token)
    except ValueError:
        return name == "localhost" or name in map(str.lower, access.hosts)


def _validate_headers(path: str, headers: Headers, access: Access) -> None:
    host = headers.get("host", "")
    if not _is_allowed_host(host, access):
        raise HTTPException(400, "Unknown Host header. Start the service with --allow-host NAME.")
    if not path.startswith(("/v1/", "/metrics")):
        return
    origin = headers.get("origin")
    is_cross_site = headers.get("sec-fetch-site", "none") not in ("none", "same-origin")
    allowed_origins = (f"http://{host}", f"https://{host}", *access.origins)
    if (origin or is_cross_site) and origin not in allowed_origins:
        raise HTTPException(
            403, "This page may not call the service. Start it with --allow-origin URL."
        )
    credentials = headers.get("authorization", "").encode("latin-1")
    if access.token and not secrets.compare_digest(credentials, f"Bearer {access.token}".encode()):
        if credentials:
            raise HTTPException(401, "The token is wrong.")
        raise HTTPException(401, "Send the token in the header Authorization: Bearer TOKEN.")
    if int(headers.get("content-length", 0)) > MAX_BODY_BYTES:
        raise HTTPException(413, _TOO_LARGE)


@dataclass(eq=False)
class _Upload:
    reader: "asyncio.Task[None]" = field(init=False)
    messages: deque[Message] = field(default_factory=deque)
    byte_count: int = 0


class AdmissionMiddleware:
    """Validates the headers, buffers the body, and only then counts a request as pending.

    A stalled upload therefore holds no queue slot, and it is evicted when its bytes are needed.
    """

    def __init__(self, app: ASGIApp, access: Access) -> None:
        self._app = app
        self._access = access
        self._uploads: list[_Upload] = []  # oldest first, until their responses are sent
        self._pending_count = 0

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        try:
            _validate_headers(scope["path"], Headers(scope=scope), self._access)
            uses_worker = scope["path"].startswith("/v1/") and scope["path"] != "/v1/info"
            await (self._admit_request if uses_worker else self._app)(scope, receive, send)
        except HTTPException as error:
            await build_error_response(error)(scope, receive, send)

    async def _admit_request(self, scope: Scope, receive: Receive, send: Send) -> None:
        upload = _Upload()
        upload.reader = asyncio.create_task(self._read_body(upload, receive))
        self._uploads.append(upload)

        async def replay_body() -> Message:
            return upload.messages.popleft() if upload.messages else await receive()

        try:
            await asyncio.wait([upload.reader], timeout=UPLOAD_TIMEOUT)
            if not upload.reader.done():
                raise HTTPException(408, f"The upload took more than {UPLOAD_TIMEOUT} seconds.")
            if upload.reader.cancelled():
                raise HTTPException(503, _BUSY)
            upload.reader.result()
            if self._pending_count >= MAX_PENDING_REQUESTS:
                raise HTTPException(503, _BUSY)
            self._pending_count += 1
            try:
                await self._app(scope, replay_body, send)
            finally:
                self._pending_count -= 1
        finally:
            self._uploads.remove(upload)
            _discard_upload(upload)

    async def _read_body(self, upload: _Upload, receive: Receive) -> None:
        while not upload.messages or upload.messages[-1].get("more_body"):
            message = await receive()
            if message["type"] == "http.disconnect":
                raise HTTPException(408, "The client disconnected.")
            upload.messages.append(message)
            upload.byte_count += len(message.get("body", b""))
            if upload.byte_count > MAX_BODY_BYTES:
                raise HTTPException(413, _TOO_LARGE)
            while sum(other.byte_count for other in self._uploads) > MAX_BUFFERED_BYTES:
                self._evict_oldest_upload(upload)

    def _evict_oldest_upload(self, current: _Upload) -> None:
        for upload in self._uploads:
            if upload is not current and upload.byte_count and not upload.reader.done():
                return _discard_upload(upload)
        raise HTTPException(503, _BUSY)


def _discard_upload(upload: _Upload) -> None:
    upload.reader.cancel()
    upload.messages.clear()
    upload.byte_count = 0
