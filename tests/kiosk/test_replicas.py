"""Two replicas behind a real nginx with the shipped configuration, all on loopback."""

import os
import shutil
import socket
import ssl
import subprocess
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from pathlib import Path

import httpx
import pytest
from conftest import ROOT, run_server

from occasion import Catalog

NGINX = shutil.which("nginx", path=f"{os.environ['PATH']}:/usr/sbin")
pytestmark = pytest.mark.skipif(not (NGINX and shutil.which("openssl")), reason="needs nginx")


def wait_until(condition):
    deadline = time.monotonic() + 300
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


@contextmanager
def run_nginx(directory, upstreams):
    """Yields the address. The temporary directory is unwritable, so spooling would fail."""
    key, certificate = directory / "key.pem", directory / "certificate.pem"
    request = "req -x509 -nodes -newkey rsa:2048 -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    command = ["openssl", *request.split(), "-keyout", key, "-out", certificate]
    subprocess.run(command, check=True, capture_output=True)
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    site = (ROOT / "examples" / "nginx.conf").read_text()
    for old, new in {
        "127.0.0.1:8001": upstreams[0],
        "127.0.0.1:8002": upstreams[1],
        "listen 443": f"listen 127.0.0.1:{port}",
        "/etc/ssl/occasion": directory,
        "/var/log/nginx": directory,
    }.items():
        site = site.replace(old, str(new))
    modules = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
    spools = "".join(f"{name}_temp_path {directory}/spool;" for name in modules)
    (directory / "spool").mkdir(0o500)
    (directory / "nginx.conf").write_text(
        f"daemon off; pid {directory}/pid; events {{}} http {{ {spools}\n{site} }}"
    )
    command = [NGINX, "-e", directory / "error.log", "-c", directory / "nginx.conf"]
    with subprocess.Popen(command) as process:
        try:
            wait_until(lambda: (directory / "pid").exists() or process.poll() is not None)
            yield f"https://127.0.0.1:{port}"
        finally:
            process.terminate()


def test_no_request_fails_while_the_catalogue_changes_and_a_replica_dies(
    scorer, shop, outfit, tmp_path, monkeypatch
):
    monkeypatch.setenv("OCCASION_TOKEN", "secret")
    catalog = Catalog.build(scorer, shop)
    catalog.save(tmp_path / "catalog")
    frame = [("images", Path(outfit[0]).read_bytes() + bytes(100_000))]
    statuses, stop = [], threading.Event()
    with ExitStack() as stack:
        options = "--catalog", tmp_path / "catalog", "--threads", 1
        replicas = [stack.enter_context(run_server(*options)) for _ in range(2)]
        upstreams = [address.removeprefix("http://") for address, _ in replicas]
        http = stack.enter_context(
            httpx.Client(
                base_url=stack.enter_context(run_nginx(tmp_path, upstreams)),
                verify=ssl.create_default_context(cafile=tmp_path / "certificate.pem"),
                headers={"authorization": "Bearer secret"},
                trust_env=False,
                timeout=300,
            )
        )

        def post_frame(session):
            headers = {"x-occasion-session": session}
            return http.post("/v1/mirror", files=frame, data={"session": session}, headers=headers)

        def send_requests(session):
            while not stop.is_set():
                statuses.append(post_frame(session).status_code)
                statuses.append(http.post("/v1/search", json={"query": "shirt"}).status_code)
                statuses.append(http.get("/v1/photo?id=navy-shirt").status_code)

        def list_upstreams():
            return [line.split()[-1] for line in (tmp_path / "occasion.log").open()]

        def count_products(address):
            return http.get(f"{address}/v1/info").json()["catalog"]

        for _ in range(6):
            post_frame("hall").raise_for_status()
        wait_until(lambda: len(list_upstreams()) == 6)
        (preferred,) = set(list_upstreams())

        pool = stack.enter_context(ThreadPoolExecutor(4))
        stack.callback(stop.set)
        clients = [pool.submit(send_requests, name) for name in ("hall", "a", "b", "c")]
        reduced = catalog.for_shoppers("size=L")
        reduced.save(tmp_path / "catalog")
        wait_until(lambda: all(count_products(each) == len(reduced) for each, _ in replicas))
        replicas[upstreams.index(preferred)][1].kill()
        expected_count = len(statuses) + 60
        wait_until(lambda: len(statuses) >= expected_count or clients[0].done())
        stop.set()
        assert [client.result() for client in clients] == [None] * 4
    assert set(statuses) == {200} and len(reduced) < len(catalog)
    assert "navy-shirt" not in (tmp_path / "occasion.log").read_text()
