"""The HTTP service: in this process for its rules, and on loopback for the page and the client."""

import asyncio
import mimetypes
import shutil
import socket
import subprocess
import tempfile
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import httpx
import pytest
from conftest import ROOT, run_cli, run_server
from fastapi.testclient import TestClient
from hypothesis import given
from hypothesis import strategies as st

from occasion import Catalog, OccasionError
from occasion.kiosk import middleware, protocol
from occasion.kiosk.app import make_app
from occasion.kiosk.middleware import Access
from occasion.kiosk.server import create_server


@pytest.fixture(scope="module")
def catalog(scorer, shop):
    return Catalog.build(scorer, shop)


@pytest.fixture(scope="module")
def client(scorer, catalog):
    return TestClient(make_app(scorer, catalog, Access()), "http://localhost")


def build_uploads(paths, field="images"):
    return [(field, (Path(path).name, Path(path).read_bytes())) for path in paths]


def test_score_gives_the_python_result(client, scorer, outfit):
    response = client.post(
        "/v1/score", files=build_uploads(outfit), data={"occasion": "Work"}
    ).json()
    expected = scorer.score(outfit, "work").to_dict()
    assert [item["id"] for item in response.pop("items")] == [Path(path).name for path in outfit]
    assert response == {key: value for key, value in expected.items() if key != "items"}


def test_callers_get_a_shoppers_columns_and_only_what_is_offered(outfit, tmp_path):
    rows = [f"{n},{photo},{n + 1}0,7.77,Mill,A{n}" for n, photo in enumerate(outfit)]
    (tmp_path / "items.csv").write_text("\n".join(["SKU,Photo,Price,Cost,Supplier,Aisle", *rows]))
    run_cli("index", tmp_path / "items.csv", "--out", tmp_path / "catalog")
    options = ["--catalog", tmp_path / "catalog", "--where", "price<35", "--show", "aisle"]
    with run_server(*options) as (address, _), httpx.Client(trust_env=False, timeout=None) as http:
        items = http.post(f"{address}/v1/search", data={"query": "plain"}).json()["items"]
        probe = http.post(f"{address}/v1/search", data={"query": "plain", "where": "cost<8"})
    assert {item["id"] for item in items} == {"0", "1", "2"}
    assert all(item["attributes"].keys() == {"price", "aisle"} for item in items)
    assert probe.status_code == 400 and "supplier" not in probe.text


def test_every_route_answers_without_server_paths(client, catalog, outfit, shop):
    def post(name, files=None, **data):
        response = client.post(f"/v1/{name}", files=files, data=data)
        assert response.status_code == 200 and str(shop) not in response.text, response.text
        return response.json()

    ids = ["beige-shirt", "pink-shorts"]
    assert post("score", ids=ids)["compatibility"] == catalog.score(ids).compatibility
    assert len(post("fill", build_uploads(outfit[2:]) + build_uploads(outfit[:2], "choices"))) == 2
    assert len(post("fill", ids=ids, choice_ids=["red-bag", "red-pumps"])) == 2
    assert (
        post("complete", ids="beige-trousers", top=2, where="size=S")[0]["score"]
        == catalog.complete(["beige-trousers"], None, 2, {"size": "S"})[0].score
    )
    assert (
        post("swap", ids=ids, occasion="work", department="women")[0]["remove"]["id"]
        == "pink-shorts"
    )
    assert post("search", query="red dress")["items"][0]["id"] == "red-dress"
    assert post("worn", build_uploads(outfit[:1])) is None
    assert client.get("/v1/photo?id=red-bag").headers["content-type"] == "image/jpeg"
    assert {"/v1/score", "/v1/worn", "/v1/search"} < client.get("/openapi.json").json()[
        "paths"
    ].keys()


def test_text_in_a_request_is_never_opened_as_a_path(client, outfit):
    for name, field in (
        ("score", "images"),
        ("score", "ids"),
        ("complete", "ids"),
        ("search", "ids"),
    ):
        assert client.post(f"/v1/{name}", data={field: outfit[0]}).status_code == 400
    as_words = client.post("/v1/search", data={"query": outfit[0]}).json()
    assert "unknown-words" in [note["code"] for note in as_words["notes"]]
    assert client.get("/v1/photo", params={"id": outfit[0]}).status_code == 400


def test_bad_requests_say_why(client, outfit):
    for options, status, message in (
        ({"files": [("images", ("cv.pdf", b"%PDF"))]}, 400, "cv.pdf"),
        ({"files": build_uploads(outfit) * 7}, 400, "at most 32"),
        ({"files": build_uploads(outfit) * 26}, 400, "Too many files"),
        ({"files": build_uploads(outfit, "image")}, 400, "Unknown field 'image'"),
        ({"content": b"", "headers": {"content-type": "text/xml"}}, 415, "multipart"),
        ({"content": b"x", "headers": {"content-length": str(2**30)}}, 413, "64 MiB"),
    ):
        response = client.post("/v1/score", **options)
        assert response.status_code == status and message in response.json()["error"]


@given(st.binary(max_size=60), st.sampled_from(["score", "worn", "fill", "search"]))
def test_any_body_gets_a_4xx(client, noise, name):
    body = (
        b'--b\r\nContent-Disposition: form-data; name="images"'
        + noise
        + b"\r\n\r\n"
        + noise
        + b"\r\n--b--"
    )
    headers = {"content-type": "multipart/form-data; boundary=b"}
    assert client.post(f"/v1/{name}", content=body, headers=headers).status_code == 400


def test_weather_takes_a_unit_even_as_unescaped_utf8(client):
    def post_weather(weather):
        return client.post("/v1/score", content=f"ids=red-dress&weather={weather}".encode())

    for weather in ("32F", "32°F", "0%C2%B0C"):
        assert post_weather(weather).json() == post_weather("cold").raise_for_status().json()
    assert "50F" in post_weather("50").json()["error"]


def test_no_upload_reaches_the_disk(client, outfit, monkeypatch):
    monkeypatch.setattr(tempfile, "TemporaryFile", lambda **_: pytest.fail("spooled to disk"))
    large = Path(outfit[0]).read_bytes() + bytes(5 * 2**20)
    assert client.post("/v1/score", files=[("images", large)]).status_code == 200


def test_an_allowed_origin_gets_cors_headers_and_still_needs_the_token(scorer):
    access = Access("secret", ("https://shop.example/",), ("kiosk.example",))
    client = TestClient(make_app(scorer, None, access), "http://kiosk.example")
    origin = {"origin": "https://shop.example"}
    assert "Send the token" in client.get("/v1/info", headers=origin).json()["error"]
    response = client.get("/v1/info", headers=origin | {"authorization": "Bearer secret"})
    assert response.raise_for_status().headers["access-control-allow-origin"] == origin["origin"]


def test_another_address_needs_a_token(monkeypatch):
    monkeypatch.delenv("OCCASION_TOKEN", raising=False)
    assert "needs a token" in run_cli("serve", "--host", "0.0.0.0", code=1).stderr


def test_concurrent_clients_and_the_node_example_get_the_same_result(outfit):
    with (
        run_server() as (address, _),
        ThreadPoolExecutor(32) as threads,
        httpx.Client(trust_env=False, timeout=None) as http,
    ):
        responses = threads.map(
            lambda _: http.post(f"{address}/v1/score", files=build_uploads(outfit)), range(96)
        )
        assert len({response.raise_for_status().text for response in responses}) == 1
        if not shutil.which("node"):
            pytest.skip("the example needs Node")
        command = ["node", ROOT / "examples" / "client.mjs", address, *outfit]
        assert "best for work" in subprocess.check_output(command, text=True)


@contextmanager
def connect_to_server(app):
    """Run `app` on loopback. Yields a function that opens a connection and sends it bytes."""
    server = create_server(app)
    with socket.create_server(("127.0.0.1", 0)) as listener:
        thread = threading.Thread(target=server.run, args=([listener],))
        thread.start()
        try:
            with ExitStack() as stack:

                def connect(content):
                    client = stack.enter_context(socket.create_connection(listener.getsockname()))
                    client.settimeout(120)
                    client.sendall(content)
                    return client

                yield connect
        finally:
            server.should_exit = True
            thread.join()


def read_until_closed(connection):
    with suppress(ConnectionResetError), connection.makefile("rb") as file:
        return file.read()
    return b""


UNFINISHED_HEADERS = b"POST /v1/score HTTP/1.1\r\nHost: localhost\r\n"
STALLED_UPLOAD = UNFINISHED_HEADERS + b"Content-Length: 13\r\nConnection: close\r\n\r\nids="


@pytest.mark.parametrize("content", [b"", UNFINISHED_HEADERS, STALLED_UPLOAD])
def test_stalled_connections_are_evicted_for_new_ones(scorer, catalog, monkeypatch, content):
    monkeypatch.setattr(protocol, "MAX_CONNECTIONS", 4)
    monkeypatch.setattr(protocol, "HEADER_TIMEOUT", 600)
    monkeypatch.setattr(middleware, "UPLOAD_TIMEOUT", 600)
    monkeypatch.setattr(middleware, "MAX_PENDING_REQUESTS", 2)
    with connect_to_server(make_app(scorer, catalog, Access())) as connect:
        stalled = [connect(content) for _ in range(8)]
        assert b" 200 OK" in read_until_closed(connect(STALLED_UPLOAD + b"red-dress"))
        assert read_until_closed(stalled[0]) == b""


def test_unfinished_headers_time_out(scorer, monkeypatch):
    monkeypatch.setattr(protocol, "HEADER_TIMEOUT", 0.01)
    with connect_to_server(make_app(scorer, None, Access())) as connect:
        assert read_until_closed(connect(UNFINISHED_HEADERS)) == b""


def test_catalogue_photos_are_read_by_the_worker_pool(client, monkeypatch):
    monkeypatch.setattr(Catalog, "picture", lambda *_: threading.current_thread().name.encode())
    assert client.get("/v1/photo?id=red-bag").text.startswith("occasion-http")


def test_a_queued_request_whose_client_disconnected_is_not_scored(scorer, monkeypatch):
    release, occasions = threading.Event(), []

    def score(images, occasion):
        release.wait()
        occasions.append(occasion)
        raise OccasionError("Scored.")

    monkeypatch.setattr(scorer, "score", score)
    monkeypatch.setattr("occasion.kiosk.app.get_worker_count", lambda _: 1)
    app = make_app(scorer, None, Access())

    async def post_form(body, disconnects):
        messages, responses = asyncio.Queue(), asyncio.Queue()
        messages.put_nowait({"type": "http.request", "body": body})
        if disconnects:
            messages.put_nowait({"type": "http.disconnect"})
        scope = {"type": "http", "method": "POST", "path": "/v1/score", "query_string": b""}
        await app(scope | {"headers": [(b"host", b"localhost")]}, messages.get, responses.put)

    async def post_forms():
        first = asyncio.create_task(post_form(b"occasion=first", False))
        second = asyncio.create_task(post_form(b"occasion=abandoned", True))
        await asyncio.wait([second], timeout=120)
        release.set()
        await asyncio.gather(first, post_form(b"occasion=last", False))

    asyncio.run(post_forms())
    assert occasions == ["first", "last"]


def test_scripts_keep_their_type_whatever_the_registry_says(scorer):
    mimetypes.add_type("text/plain", ".js")
    client = TestClient(make_app(scorer, None, Access()), "http://localhost")
    assert client.get("/page/app.js").headers["content-type"].startswith("text/javascript")
