"""What operators and client authors rely on: schemas, codes, reloading, metrics, log and config."""

import json
import logging
import shutil
import threading
from pathlib import Path

import httpx
import pytest
from conftest import ROOT, run_cli, run_server
from fastapi.testclient import TestClient
from prometheus_client.parser import text_string_to_metric_families

from occasion import Catalog
from occasion.kiosk.app import make_app
from occasion.kiosk.middleware import Access

IDS = ["beige-shirt", "pink-shorts"]


@pytest.fixture(scope="module")
def catalog(scorer, shop):
    return Catalog.build(scorer, shop)


@pytest.fixture(scope="module")
def client(scorer, catalog):
    return TestClient(make_app(scorer, catalog, Access()), "http://localhost")


@pytest.fixture(scope="module")
def versions(catalog, tmp_path_factory):
    """Two catalogue files. The second lacks the products in size S."""
    directory = tmp_path_factory.mktemp("versions")
    catalog.save(directory / "full")
    catalog.for_shoppers("size=L").save(directory / "reduced")
    return directory / "full", directory / "reduced"


def build_uploads(paths):
    return [("images", (Path(path).name, Path(path).read_bytes())) for path in paths]


def forbid_extra_properties(schema):
    if isinstance(schema, dict) and "properties" in schema:
        schema["additionalProperties"] = False
    for part in schema.values() if isinstance(schema, dict) else schema:
        if isinstance(part, dict | list):
            forbid_extra_properties(part)


def test_responses_match_their_openapi_schemas(client, outfit):
    jsonschema = pytest.importorskip("jsonschema")
    document = client.get("/openapi.json").json()
    forbid_extra_properties(document["components"])
    frame = {"files": build_uploads(outfit[:1])}
    requests = {
        "/v1/score": {"json": {"ids": IDS, "occasion": "work", "weather": 5}},
        "/v1/worn": frame,
        "/v1/fill": {"json": {"ids": IDS, "choice_ids": ["red-bag"]}},
        "/v1/complete": {"json": {"ids": IDS[:1], "top": 1}},
        "/v1/swap": {"json": {"ids": IDS, "occasion": "work", "department": "women"}},
        "/v1/advice": {"data": {"ids": IDS[1:], "occasion": "work"}} | frame,
        "/v1/search": {"json": {"query": "red dress"}},
        "/v1/mirror": {"data": {"session": "a", "where": "size=M"}} | frame,
        **dict.fromkeys(["/v1/info", "/v1/featured", "/healthz"]),
    }
    assert document["paths"].keys() == {*requests, "/v1/photo", "/v1/qr", "/metrics"}
    for path, options in [*requests.items(), ("/v1/score", {"json": {"ids": ["absent"]}})]:
        method = "post" if options else "get"
        response = client.request(method, path, **options or {})
        assert response.is_success != ("absent" in response.text), response.text
        described = document["paths"][path][method]["responses"][str(response.status_code)]
        schema = described["content"]["application/json"]["schema"]
        assert schema and response.json() != [], path
        jsonschema.validate(response.json(), schema | {"components": document["components"]})


def test_openapi_requires_the_token_only_if_the_service_does(scorer):
    for token, expected in ((None, [{"token": []}, {}]), ("secret", [{"token": []}])):
        client = TestClient(make_app(scorer, None, Access(token)), "http://localhost")
        assert client.get("/openapi.json").json()["security"] == expected
        assert client.get("/metrics").status_code == (401 if token else 200)


def test_json_gives_the_answer_of_a_form(client):
    fields = {
        "ids": ["beige-trousers"],
        "top": 2,
        "weather": 18,
        "where": "size=S",
        "day": "2026-03-01",
    }
    expected = client.post("/v1/complete", data=fields).raise_for_status().json()
    assert client.post("/v1/complete", json=fields | {"occasion": None}).json() == expected


def test_looks_from_nothing_follow_the_day(client):
    days = [{"day": f"2026-03-0{day}", "top": 1} for day in (1, 1, 2, 3, 4, 5, 6, 7)]
    looks = [client.post("/v1/complete", json=day).raise_for_status().text for day in days]
    assert looks[0] == looks[1] and len(set(looks)) > 1


@pytest.mark.parametrize(
    "path, options, status, code",
    [
        ("score", {"files": [("images", b"%PDF")]}, 400, "bad-photo"),
        ("score", {"json": {"ids": ["absent"]}}, 400, "unknown-id"),
        ("score", {"json": {"images": ["/etc/hostname"]}}, 400, "bad-request"),
        ("score", {"json": {"ids": [{"id": 1}]}}, 400, "bad-request"),
        ("score", {"json": ["ids"]}, 400, "bad-request"),
        ("score", {"json": {"ids": ["a"] * 201}}, 400, "bad-request"),
        ("score", {"json": {"ids": "a" * 2**20}}, 413, "too-large"),
        ("complete", {"json": {"top": "many"}}, 400, "bad-request"),
        ("complete", {"json": {"where": "price<1"}}, 400, "no-look"),
        ("absent", {}, 404, "not-found"),
        ("photo", {}, 405, "method-not-allowed"),
    ],
)
def test_each_error_has_its_code(client, path, options, status, code):
    response = client.post(f"/v1/{path}", **options)
    assert (response.status_code, response.json()["code"]) == (status, code)


@pytest.mark.parametrize("body", [b"[" * 100_000, b'{"ids": "\\ud800"}', b"\xff", b""])
def test_malformed_json_is_a_bad_request(client, body):
    response = client.post("/v1/score", content=body, headers={"content-type": "application/json"})
    assert response.json()["code"] == "bad-request"


def test_advice_names_the_bad_upload_and_needs_no_catalogue(scorer, outfit):
    client = TestClient(make_app(scorer, None, Access()), "http://localhost")
    uploads = build_uploads(outfit)
    advice = client.post("/v1/advice", files=uploads).json()
    assert advice["result"]["compatibility"] == scorer.score(outfit).compatibility
    assert len(advice["pictures"]) == len(outfit)
    error = client.post("/v1/advice", files=[*uploads[:2], ("images", b"%PDF")]).json()
    assert (error["code"], error["index"]) == ("bad-photo", 2)
    assert client.post("/v1/search", json={"query": "a"}).json()["code"] == "no-catalog"


def test_a_changed_catalogue_is_served_and_a_damaged_one_is_not(scorer, versions, tmp_path):
    path = Path(shutil.copy(versions[0], tmp_path / "shop"))
    app = make_app(scorer, path, Access())
    client = TestClient(app, "http://localhost")

    def replace_file(content):
        (tmp_path / "new").write_bytes(content)
        (tmp_path / "new").replace(path)
        app.state.catalog.reload_if_changed()
        is_offered = client.post("/v1/score", json={"ids": "black-shirt"}).is_success
        return client.get("/healthz").json()["catalog"], is_offered

    assert replace_file(b"damaged") == ("stale", True)
    assert client.get("/v1/photo?id=black-shirt").is_success
    assert replace_file(versions[1].read_bytes()) == ("current", False)
    assert replace_file(versions[0].read_bytes()) == ("current", True)


def test_a_picture_waits_while_the_file_is_overwritten(scorer, versions, tmp_path, monkeypatch):
    path = Path(shutil.copy(versions[0], tmp_path / "shop"))
    client = TestClient(make_app(scorer, path, Access()), "http://localhost")
    path.write_bytes(b"")
    monkeypatch.setattr("occasion.kiosk.reloading.POLL_INTERVAL", 600)
    monkeypatch.setattr("occasion.kiosk.api.sleep", lambda _: shutil.copy(versions[1], path))
    assert client.get("/v1/photo?id=navy-shirt").headers["content-type"] == "image/jpeg"


def test_metrics_and_the_log_count_requests_without_their_text(scorer, catalog, caplog):
    app = make_app(scorer, catalog, Access("hunter2"))
    client = TestClient(app, "http://localhost", headers={"authorization": "Bearer hunter2"})
    with caplog.at_level(logging.DEBUG, "occasion"):
        client.post("/v1/search", json={"query": "private dress"})
        client.get("/v1/photo?id=private")
        client.get("/private")
    metrics = client.get("/metrics").text
    lines = [record.getMessage() for record in caplog.records if record.name == "occasion.http"]
    assert [line.split()[:3] for line in lines] == [
        ["POST", "/v1/search", "200"],
        ["GET", "/v1/photo", "400"],
        ["GET", "other", "404"],
    ]
    samples = {
        (sample.name, *sample.labels.values()): sample.value
        for family in text_string_to_metric_families(metrics)
        for sample in family.samples
    }
    assert samples["occasion_requests_total", "/v1/search", "200"] == 1
    assert samples["occasion_catalog_products",] == len(catalog)
    assert "private" not in metrics and "hunter2" not in metrics + "".join(lines)


def test_a_config_file_sets_options_branding_and_rules(versions, tmp_path):
    shutil.copy(versions[0], tmp_path / "shop.catalog")
    (tmp_path / "logo.svg").write_text("<svg/>")
    example = (ROOT / "examples" / "kiosk.toml").read_text()
    text = example.replace("# catalog", "catalog").replace("# logo", "logo")
    (tmp_path / "kiosk.toml").write_text(f'rotate = 90\nallow-host = "kiosk"\n{text}')
    with (
        run_server("--config", tmp_path / "kiosk.toml", "--rotate", 180) as (address, process),
        httpx.Client(base_url=address, trust_env=False, timeout=None) as http,
    ):
        info = http.get("/v1/info", headers={"host": "kiosk"}).json()
        assert (info["rotate"], info["shop"]["name"]) == (180, "Example Store")
        assert "gala" in info["dress_codes"] and http.get(info["shop"]["logo"]).text == "<svg/>"
        shutil.copy(versions[1], tmp_path / "shop.catalog")
        watchdog = threading.Timer(300, process.kill)
        watchdog.start()
        assert any("Reloaded the catalogue" in line for line in process.stderr)
        watchdog.cancel()
        assert 0 < http.get("/v1/info").json()["catalog"] < info["catalog"]


@pytest.mark.parametrize(
    "text, message",
    [
        ("prot = 1", "unknown key 'prot'"),
        ("host = [1, 2]", "host takes one string"),
        ("[shop]\nlogo = 'absent.png'", "shop.logo"),
        ("[shop.colours]\naccent = 'red; x'", "shop.colours.accent"),
        (f"rules = {json.dumps('a')}\n[[exclude]]\nproducts = ['a']", "Keep one"),
    ],
)
def test_a_bad_config_file_names_the_key(text, message, tmp_path):
    (tmp_path / "kiosk.toml").write_text(text)
    assert message in run_cli("serve", "--config", tmp_path / "kiosk.toml", code=1).stderr
