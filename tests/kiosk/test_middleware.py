"""The middleware, driven through ASGI so that each test controls the order of events."""

import asyncio
from unittest.mock import AsyncMock

import pytest
from starlette.requests import Request
from starlette.responses import Response

from occasion.kiosk import middleware
from occasion.kiosk.middleware import Access, AdmissionMiddleware

TOKEN = Access("secret", ("https://shop.example",), ("Kiosk.example",))
BEARER = {"authorization": "Bearer secret"}


class EchoApp:
    def __init__(self):
        self.may_respond = asyncio.Event()
        self.may_respond.set()

    async def __call__(self, scope, receive, send):
        body = await Request(scope, receive).body()
        await self.may_respond.wait()
        await Response(body)(scope, receive, send)


class Client:
    def __init__(self, app, path="/v1/score", headers=None):
        self.messages, self.responses = asyncio.Queue(), []
        headers = {"host": "localhost"} | (headers or {})
        encoded = [(name.encode(), value.encode()) for name, value in headers.items()]
        scope = {"type": "http", "method": "POST", "path": path, "headers": encoded}
        self.task = asyncio.create_task(app(scope, self.messages.get, self.record_response))

    async def record_response(self, message):
        self.responses.append(message)

    async def send_body(self, body=b"", more_body=False, kind="http.request"):
        self.messages.put_nowait({"type": kind, "body": body, "more_body": more_body})
        for _ in range(20):  # Nothing here does I/O, so a few loop iterations settle every task.
            await asyncio.sleep(0)
        return self

    @property
    def status(self):
        return self.responses[0]["status"] if self.responses else None


@pytest.fixture
def anyio_backend():
    return "asyncio"


@pytest.fixture
def echo():
    return EchoApp()


@pytest.fixture
def app(echo, monkeypatch):
    monkeypatch.setattr(middleware, "MAX_BODY_BYTES", 100)
    monkeypatch.setattr(middleware, "MAX_BUFFERED_BYTES", 200)
    monkeypatch.setattr(middleware, "MAX_PENDING_REQUESTS", 3)
    monkeypatch.setattr(middleware, "UPLOAD_TIMEOUT", None)
    return AdmissionMiddleware(echo, Access())


pytestmark = pytest.mark.anyio


@pytest.mark.parametrize(
    "access, path, headers, expected",
    [
        (Access(), "/v1/score", {"host": "127.0.0.1:8000"}, 200),
        (Access(), "/v1/score", {"host": "[::1]:80"}, 200),
        (Access(), "/v1/score", {"host": "LOCALHOST:80"}, 200),
        (Access(), "/v1/score", {"host": "192.0.2.7:8000"}, 400),
        (Access(), "/v1/score", {"host": "0.0.0.0"}, 400),
        (Access(""), "/v1/score", {"host": "192.0.2.7"}, 400),
        (Access(), "/healthz", {"host": "[2001:db8::1]:80"}, 400),
        (Access(), "/", {"host": "localhost.example"}, 400),
        (Access(), "/v1/info", {"origin": "http://localhost"}, 200),
        (Access(), "/v1/info", {"origin": "https://localhost"}, 200),
        (Access(), "/v1/info", {"origin": "http://localhost:9"}, 403),
        (Access(), "/v1/info", {"origin": "null"}, 403),
        (Access(), "/v1/photo", {"sec-fetch-site": "same-origin"}, 200),
        (Access(), "/v1/photo", {"sec-fetch-site": "same-site"}, 403),
        (Access(), "/", {"sec-fetch-site": "cross-site"}, 200),
        (TOKEN, "/v1/score", {"host": "192.0.2.7", **BEARER}, 200),
        (TOKEN, "/v1/score", {"host": "kiosk.example", **BEARER}, 200),
        (TOKEN, "/v1/score", {"host": "other.example", **BEARER}, 400),
        (TOKEN, "/v1/score", {"origin": "https://shop.example", **BEARER}, 200),
        (TOKEN, "/v1/score", {"origin": "https://other.example", **BEARER}, 403),
        (TOKEN, "/v1/info", {"host": "192.0.2.7"}, 401),
        (TOKEN, "/v1/score", {"authorization": "Bearer sécret"}, 401),
        (TOKEN, "/v1/score", {"authorization": "Bearer secre"}, 401),
        (TOKEN, "/v1/score", {"authorization": "Bearer secrets"}, 401),
        (TOKEN, "/healthz", {}, 200),
        (Access(), "/v1/score", {"content-length": str(64 * 2**20)}, 200),
        (Access(), "/v1/score", {"content-length": str(64 * 2**20 + 1)}, 413),
    ],
)
async def test_headers_decide_the_status(echo, access, path, headers, expected):
    client = await Client(AdmissionMiddleware(echo, access), path, headers).send_body()
    assert client.status == expected
    assert ((b"www-authenticate", b"Bearer") in client.responses[0]["headers"]) == (expected == 401)


async def test_a_wrong_token_is_told_from_a_missing_one(echo):
    for headers, expected in (({}, b"Send the token"), ({"authorization": "Bearer x"}, b"wrong")):
        client = await Client(AdmissionMiddleware(echo, TOKEN), headers=headers).send_body()
        assert expected in client.responses[1]["body"]


async def test_a_chunked_body_arrives_whole_up_to_the_limit(app):
    for extra, expected in ((b"", 200), (b"c", 413)):
        client = await Client(app).send_body(b"a" * 60, more_body=True)
        assert (await client.send_body(b"b" * 40 + extra)).status == expected
        assert extra or client.responses[1]["body"] == b"a" * 60 + b"b" * 40


@pytest.mark.parametrize(
    "ending, expected", [({}, 200), ({"body": b"x"}, 413), ({"kind": "http.disconnect"}, 408)]
)
async def test_a_finished_request_releases_its_bytes_and_its_slot(app, ending, expected):
    for _ in range(5):
        client = await Client(app).send_body(bytes(100), more_body=True)
        await client.send_body(**ending)
        assert client.status == expected
    assert (await Client(app).send_body(bytes(100))).status == 200
    assert not app._uploads


@pytest.mark.parametrize("sizes", [(0, 0, 0), (100, 100)])
async def test_a_full_queue_or_buffer_gives_503_until_it_drains(app, echo, sizes):
    echo.may_respond.clear()
    pending = [await Client(app).send_body(bytes(size)) for size in sizes]
    refused = await Client(app).send_body(b"x")
    assert refused.status == 503 and (b"retry-after", b"1") in refused.responses[0]["headers"]
    unlimited = [await Client(app, path).send_body() for path in ("/healthz", "/v1/info")]
    echo.may_respond.set()
    last = await Client(app).send_body()
    assert {client.status for client in (*pending, *unlimited, last)} == {200}


async def test_stalled_uploads_hold_no_queue_slot(app):
    stalled = [await Client(app).send_body(b"x", more_body=True) for _ in range(10)]
    assert (await Client(app).send_body(b"x")).status == 200
    assert (await stalled[0].send_body()).status == 200


async def test_the_oldest_stalled_upload_is_evicted_when_its_bytes_are_needed(app):
    stalled = [await Client(app).send_body(bytes(size), more_body=True) for size in (0, 100, 100)]
    assert (await Client(app).send_body(bytes(100))).status == 200
    assert [client.status for client in stalled] == [None, 503, None]


async def test_a_stalled_upload_times_out(app, monkeypatch):
    monkeypatch.setattr(middleware, "UPLOAD_TIMEOUT", 0)
    client = await Client(app).send_body(b"x", more_body=True)
    assert client.status == 408
    await client.send_body(b"x", more_body=True)
    assert not client.messages.empty()  # Nothing reads the body any more.


async def test_an_active_upload_evicts_a_newer_stalled_one_and_never_itself(app):
    active = await Client(app).send_body(b"x", more_body=True)
    stalled = [await Client(app).send_body(bytes(90), more_body=True) for _ in range(2)]
    await active.send_body(bytes(90))
    assert [client.status for client in (active, *stalled)] == [200, 503, None]


async def test_lifespan_events_pass_through():
    inner = AsyncMock()
    await AdmissionMiddleware(inner, TOKEN)({"type": "lifespan"}, None, None)
    inner.assert_awaited_once()
