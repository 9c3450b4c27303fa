"""`occasion serve`: runs the application on a socket."""

import ipaddress
import socket
from dataclasses import replace
from pathlib import Path

import uvicorn
from fastapi import FastAPI

from occasion.kiosk.app import KioskOptions, make_app
from occasion.kiosk.middleware import Access
from occasion.kiosk.protocol import BACKLOG, LimitedProtocol
from occasion.runtime.errors import OccasionError
from occasion.runtime.scorer import Scorer, get_pipeline
from occasion.runtime.support.progress import print_message


def create_server(app: FastAPI) -> uvicorn.Server:
    config = uvicorn.Config(
        app,
        http=LimitedProtocol,
        backlog=BACKLOG,
        log_config=None,
        log_level="error",
        access_log=False,
        server_header=False,
        ws="none",
        timeout_graceful_shutdown=5,
    )
    return uvicorn.Server(config)


def serve(
    scorer: Scorer,
    catalog: Path | None,
    host: str,
    port: int,
    access: Access,
    options: KioskOptions,
) -> None:
    if "*" in access.origins:
        raise OccasionError(
            "--allow-origin takes each page's own origin, such as https://shop.example."
        )
    if not _is_loopback(host) and not access.token:
        raise OccasionError(
            f"Other machines can reach {host}, so it needs a token. Set OCCASION_TOKEN or --token."
        )
    try:
        listener = socket.create_server(
            (host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET
        )
    except OSError as error:
        raise OccasionError(
            f"Cannot listen on {host}, port {port}: {error.strerror}. Try another --port."
        ) from error
    # Connections inherit this. Without it, each response would wait 40 ms for an ACK.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    get_pipeline(scorer).backend.prepare_all()
    app = make_app(scorer, catalog, replace(access, hosts=(*access.hosts, host)), options)
    app.state.catalog.start_polling()
    with listener:
        print_message(
            f"Serving on http://{f'[{host}]' if ':' in host else host}:{listener.getsockname()[1]}"
        )
        print_message(f"Running {scorer.backend}")
        create_server(app).run([listener])


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"
