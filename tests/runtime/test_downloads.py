"""`index` against a loopback server that is slow, redirects, throttles and fails."""

import threading
import time
from collections import Counter
from contextlib import suppress
from email.utils import formatdate
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from conftest import ROOT, run_cli

from occasion import Catalog
from occasion.runtime.catalog import download
from occasion.runtime.errors import PhotoError

PHOTO = (ROOT / "examples" / "images" / "shirt.jpg").read_bytes()
OTHER_PHOTO = (ROOT / "examples" / "images" / "bag.jpg").read_bytes()
REDIRECT_BODY_MIB = 200


class PhotoHandler(BaseHTTPRequestHandler):
    def do_GET(self):
        server = self.server
        name, _, query = self.path.strip("/").partition("?")
        server.request_counts[name] += 1
        if server.is_down or (name == "flaky" and server.request_counts[name] < 3):
            return self.send_status(503)
        if name == "throttled" and time.time() < server.throttled_until:
            return self.send_status(429, **{"Retry-After": server.retry_after})
        if name in ("moved", "loop"):
            return self.send_status(302, Location="/photo" if name == "moved" else "/loop")
        if name == "moved-with-body":
            self.send_status(302, Location="/photo")
            with suppress(ConnectionError):
                for _ in range(REDIRECT_BODY_MIB):
                    self.wfile.write(bytes(2**20))
                    server.body_counts[name] += 1
            return None
        if name == "absent":
            return self.send_status(404)
        if self.headers["If-None-Match"] == '"one"':
            return self.send_status(304)
        body = {"huge": PHOTO * 99, "page": b"<html>Sign in</html>"}.get(name, PHOTO)
        body = OTHER_PHOTO if "other" in query else body
        server.body_counts[name] += 1
        self.send_status(200, ETag='"one"', **{"Content-Length": str(len(body))})
        with suppress(ConnectionError):
            for start in range(0, len(body) // 2 if name == "cut" else len(body), 500):
                self.wfile.write(body[start : start + 500])
                time.sleep(0.2 if name == "slow" else 0)

    def send_status(self, status, **headers):
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()

    def log_message(self, *_):
        pass


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setattr(download, "_BACKOFF_SECONDS", 0)
    with ThreadingHTTPServer(("127.0.0.1", 0), PhotoHandler) as server:
        server.request_counts = Counter()
        server.body_counts = Counter()
        server.is_down = False
        server.url = f"http://user:secret@127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


def write_feed(server, directory, *names, query="key=secret"):
    rows = [f"{name},{server.url}/{name}?{query},{server.url}/back?{query}" for name in names]
    (directory / "feed.csv").write_text("\n".join(["SKU,Photo,Back view", *rows, ""]))
    return directory / "feed.csv"


def test_each_failure_is_named_and_the_rest_is_indexed(scorer, server, tmp_path, monkeypatch):
    monkeypatch.setattr(download, "MAX_DOWNLOAD_BYTES", 10 * len(PHOTO))
    causes = {
        "absent": "answered 404",
        "loop": "redirected",
        "huge": "over the limit",
        "cut": "closed before the end",
        "page": "Cannot read",
    }
    feed = write_feed(server, tmp_path, "photo", "moved", "flaky", *causes)
    catalog = Catalog.build(scorer, feed)
    assert list(catalog) == ["photo", "moved", "flaky"] and server.request_counts["absent"] == 1
    for message, (name, cause) in zip(catalog.report.skipped, causes.items(), strict=True):
        assert name in message and cause in message and "secret" not in message


def test_a_slow_download_times_out(scorer, server, tmp_path, monkeypatch):
    catalog = Catalog.build(scorer, write_feed(server, tmp_path, "photo"))
    monkeypatch.setattr(download, "DOWNLOAD_TIMEOUT", 1.5)
    (message,) = catalog.update(write_feed(server, tmp_path, "photo", "slow")).skipped
    # On a busy machine, one read may time out before the whole download does.
    assert "slow" in message and ("took more than" in message or "timed out" in message)


def test_only_an_update_connects_and_it_downloads_only_changed_photos(scorer, server, tmp_path):
    feed = write_feed(server, tmp_path, "photo")
    Catalog.build(scorer, feed).save(tmp_path / "catalog")
    catalog = Catalog.load(scorer, tmp_path / "catalog")
    assert catalog.search("shirt") and (picture := catalog.picture("photo"))
    assert server.request_counts["photo"] == 1
    assert catalog.update(feed).reused == 1 and server.body_counts["photo"] == 1
    server.is_down = True
    assert len(catalog.update(feed).kept) == 1 and catalog.picture("photo") == picture


def test_a_new_query_is_encoded_only_if_it_gives_another_photo(scorer, server, tmp_path):
    catalog = Catalog.build(scorer, write_feed(server, tmp_path, "photo"))
    assert catalog.update(write_feed(server, tmp_path, "photo", query="key=rotated")).reused == 1
    assert catalog.update(write_feed(server, tmp_path, "photo", query="id=other")).encoded == 1


@pytest.mark.parametrize("has_image_root", [False, True])
def test_no_secret_is_stored_or_printed(has_image_root, server, tmp_path):
    feed, path = write_feed(server, tmp_path, "photo", "absent", "page"), tmp_path / "catalog"
    if has_image_root:
        feed.write_text(feed.read_text().replace(f"{server.url}/", "").replace("?key=secret", ""))
    command = ["index", feed, "--out", path, *["--images", server.url] * has_image_root]
    printed = "".join(run_cli(*command, code=3).output for _ in range(2))
    printed += run_cli("search", "shirt", "--catalog", path, "--json").output
    assert "127.0.0.1" in printed and ":secret" not in printed and "=secret" not in printed
    assert b"secret" not in path.read_bytes() + (tmp_path / "catalog.previous").read_bytes()


@pytest.mark.parametrize(
    "url",
    [
        "https://user:secret@shop.example:8443/a@2x.jpg",
        "https://secret@shop.example:8443/a@2x.jpg?token=secret@secret#secret",
        "https://user:se@cret@shop.example:8443/a@2x.jpg;jsessionid=secret",
        "https://user:se/c?r#et@shop.example:8443/a@2x.jpg",
        "https://shop.example:8443/a@2x.jpg",
    ],
)
def test_a_redacted_url_has_only_its_scheme_host_and_path(url):
    assert download.redact_url(url) == "https://shop.example:8443/a@2x.jpg"


def test_every_url_in_a_cell_is_redacted_and_a_link_keeps_its_query():
    cell = "see https://u:p@a.example/1?t=1,https://b.example/2?t=2|//c.example/3?t=3 ok?"
    assert download.redact_attributes({"more": [cell], "link": ["https://u:p@a.example/?p=7"]}) == {
        "more": ["see https://a.example/1,https://b.example/2|//c.example/3 ok?"],
        "link": ["https://a.example/?p=7"],
    }


@pytest.mark.parametrize("is_date", [False, True])
def test_a_download_waits_for_retry_after(is_date, server):
    server.throttled_until = time.time() + 1
    server.retry_after = formatdate(time.time() + 2, usegmt=True) if is_date else "1"
    assert download.Downloader().fetch(f"{server.url}/throttled", "").photo == PHOTO
    assert server.request_counts["throttled"] <= 2


def test_a_long_retry_after_stops_all_requests_to_the_host(server):
    server.throttled_until, server.retry_after = float("inf"), "3600"
    downloader = download.Downloader()
    for name in ("throttled", "photo"):
        with pytest.raises(PhotoError, match="Retry-After"):
            downloader.fetch(f"{server.url}/{name}", "")
    assert server.request_counts == {"throttled": 1}


def test_the_body_of_a_redirect_is_not_read(server):
    assert download.Downloader().fetch(f"{server.url}/moved-with-body", "").photo == PHOTO
    assert server.body_counts["moved-with-body"] < REDIRECT_BODY_MIB / 2
