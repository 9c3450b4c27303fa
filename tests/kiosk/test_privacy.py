"""No route serves a path, a photo URL's credentials, a private column or a hidden product."""

import shutil
import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler
from pathlib import Path

import pytest
from conftest import run_cli
from fastapi.testclient import TestClient

from occasion import Catalog
from occasion.kiosk.app import KioskOptions, make_app
from occasion.kiosk.middleware import Access
from occasion.runtime.support.table import write_table

PUBLIC = ["beige-shirt", "navy-trousers", "pink-shorts", "black-pumps", "red-bag", "navy-blazer"]
HIDDEN = "black-trousers"
ID_ROUTES = [
    ("score", "ids"),
    ("fill", "ids"),
    ("fill", "choice_ids"),
    ("complete", "ids"),
    ("complete", "exclude"),
    ("swap", "ids"),
    ("search", "ids"),
]


@pytest.fixture(scope="module", params=["path", "url"])
def client(request, scorer, shop, tmp_path_factory):
    """Every value that must stay private contains SECRET."""
    directory = tmp_path_factory.mktemp("SECRET")
    handler = partial(SimpleHTTPRequestHandler, directory=directory)
    with HTTPServer(("127.0.0.1", 0), handler) as server, pytest.MonkeyPatch.context() as patch:
        patch.setenv("no_proxy", "*")
        rows = []
        for name in (*PUBLIC, HIDDEN):
            photo = Path(shutil.copy(shop / f"images/{name}.jpg", directory / f"SECRET-{name}.jpg"))
            if request.param == "url":
                photo = f"http://u:SECRET@127.0.0.1:{server.server_port}/{photo.name}?token=SECRET"
            title, internal = ("SECRET trousers", "yes") if name == HIDDEN else (name, "no")
            link = f"https://shop.example/{name}"
            rows.append([name, str(photo), title, link, "20", internal, *["SECRET"] * 3])
        columns = ["id", "image", "title", "link", "price", "internal", "Cost", "Name", "URL"]
        write_table(directory / "items.csv", columns, rows)
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        try:
            run_cli("index", directory / "items.csv", "--out", directory / "catalog")
        finally:
            server.shutdown()
    catalog = Catalog.load(scorer, directory / "catalog")
    assert HIDDEN in catalog
    app = make_app(scorer, catalog, Access(), KioskOptions(where=["internal=no"]))
    return TestClient(app, "http://localhost")


def test_no_response_contains_private_data(client, outfit):
    pair, photos = [PUBLIC[0], PUBLIC[2]], [("images", Path(p).read_bytes()) for p in outfit]
    responses = [
        client.post("/v1/score", data={"ids": [*pair, PUBLIC[0]]}),
        client.post("/v1/score", data={"ids": PUBLIC, "occasion": "sport"}),
        client.post("/v1/fill", data={"ids": pair, "choice_ids": PUBLIC}),
        client.post("/v1/complete", data={"ids": PUBLIC[0], "top": 20, "department": "women"}),
        client.post("/v1/swap", data={"ids": pair, "occasion": "work", "department": "women"}),
        client.post("/v1/search", data={"query": "black trousers", "top": 20}),
        client.post("/v1/search", data={"ids": PUBLIC[1], "top": 20}),
        client.post("/v1/search", files=photos[-1:]),
        client.post("/v1/advice", files=photos[3:4]),
        *(client.get(path) for path in ("/v1/featured", "/metrics")),
        *(client.get(path) for path in ("/v1/info", "/healthz", "/openapi.json")),
        *(client.get(f"/v1/{route}?id={PUBLIC[0]}") for route in ("photo", "qr")),
    ]
    assert {response.status_code for response in responses} == {200}
    assert "repeated" in responses[0].text and client.get("/v1/info").json()["catalog"] == 6
    for where in ("internal=yes", "cost=x", "title=x", "category=x", "image=x"):
        responses.append(client.post("/v1/search", data={"query": "trousers", "where": where}))
    responses.append(client.post("/v1/score", data={"ids": HIDDEN[:-1]}))
    for response in responses:
        for private in ("secret", HIDDEN, "127.0.0.1"):
            assert private not in response.text.lower(), response.url


def test_a_hidden_id_is_answered_like_an_unknown_one(client):
    def request_routes(item_id):
        responses = [client.get(f"/v1/{route}?id={item_id}") for route in ("photo", "qr")]
        for route, field in ID_ROUTES:
            responses.append(client.post(f"/v1/{route}", data={"ids": PUBLIC[0], field: item_id}))
        return [(r.status_code, r.text.replace(item_id, "ID")) for r in responses]

    assert request_routes(HIDDEN) == request_routes("black-trouserz")
