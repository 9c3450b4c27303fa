"""The ASGI application: the HTTP API and the kiosk page."""

import asyncio
import logging
import mimetypes
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, TypeVar

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import FileResponse, JSONResponse
from fastapi.staticfiles import StaticFiles
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from starlette.exceptions import HTTPException
from starlette.middleware.cors import CORSMiddleware

import occasion
from occasion.kiosk import schemas
from occasion.kiosk.api import POST_ROUTES, Api, Route
from occasion.kiosk.branding import LOGO_TYPES, Branding
from occasion.kiosk.errors import STATUS_CODES, ErrorReply, build_error_response
from occasion.kiosk.forms import read_request
from occasion.kiosk.middleware import Access, AdmissionMiddleware
from occasion.kiosk.monitoring import MonitoringMiddleware, create_registry
from occasion.kiosk.openapi import describe_api, describe_body
from occasion.kiosk.reloading import LiveCatalog
from occasion.kiosk.sessions import Sessions
from occasion.runtime.catalog.catalog import Catalog
from occasion.runtime.errors import DeviceError, OccasionError
from occasion.runtime.model.labels import DEPARTMENTS
from occasion.runtime.scorer import Scorer, get_pipeline

T = TypeVar("T")
_PAGE_DIRECTORY = Path(__file__).parent / "page"
_PAGE_POLICY = (
    "default-src 'self'; img-src 'self' blob: data:; frame-ancestors 'none'; base-uri 'none'"
)
_LOGO_POLICY = "default-src 'none'; style-src 'unsafe-inline'; sandbox"  # An SVG may hold scripts.
# Python takes these from Windows' registry, where other programs may have changed them.
_MEDIA_TYPES = {
    ".html": "text/html",
    ".js": "text/javascript",
    ".css": "text/css",
    ".svg": "image/svg+xml",
    ".woff2": "font/woff2",
}
_ERROR_RESPONSES: dict[int | str, str] = dict([*STATUS_CODES.items(), ("default", "Any error")])
_NO_STORE = {"Cache-Control": "no-store"}
_THREADS_PER_CPU_CALL = 4


@dataclass(frozen=True)
class KioskOptions:
    where: Sequence[str] = ()  # filters on the catalogue
    show: Sequence[str] = ()  # columns that are served beside the public ones
    rotate: int = 0  # for the page's camera
    branding: Branding = field(default_factory=Branding)


class _RevalidatedFiles(StaticFiles):
    """Without the header, a kiosk's browser may keep the old scripts after an upgrade."""

    def file_response(self, *arguments: Any, **options: Any) -> Response:
        response = super().file_response(*arguments, **options)
        response.headers["Cache-Control"] = "no-cache"
        return response


def get_worker_count(scorer: Scorer) -> int:
    """On a CPU, one request uses several threads. On a GPU, concurrent requests are batched."""
    threads = get_pipeline(scorer).threads
    on_cpu = scorer.backend.device == "cpu"
    return max(2, threads // _THREADS_PER_CPU_CALL if on_cpu else threads)


def make_app(
    scorer: Scorer,
    catalog: Catalog | Path | None,
    access: Access,
    options: KioskOptions | None = None,
) -> FastAPI:
    """`app.state.catalog` is the `LiveCatalog`, which can follow a `catalog` given as a path."""
    options = options or KioskOptions()
    app = FastAPI(
        title="occasion",
        version=occasion.__version__,
        openapi_url=None,  # served below. FastAPI's own pages load scripts from another site.
        responses={
            status: {"model": ErrorReply, "description": code}
            for status, code in _ERROR_RESPONSES.items()
        },
        telemetry={"auto_configure": False},  # A machine-wide variable could turn exporters on.
    )
    app.state.catalog = live_catalog = LiveCatalog(scorer, catalog, options.where, options.show)
    sessions = Sessions(get_pipeline(scorer))
    registry = create_registry(live_catalog, sessions)
    _add_api_routes(app, scorer, lambda: Api(scorer, live_catalog, sessions))
    _add_status_routes(app, scorer, live_catalog, options)
    _add_page_routes(app, options.branding)

    @app.get("/metrics", name="metrics", response_class=_declare_media("text/plain"))
    async def get_metrics() -> Response:
        """Metrics in Prometheus' text format."""
        return Response(generate_latest(registry), media_type=CONTENT_TYPE_LATEST)

    @app.get("/openapi.json", include_in_schema=False)
    async def get_openapi() -> Response:
        return JSONResponse(describe_api(app, bool(access.token)))

    for kind in (OccasionError, HTTPException, RequestValidationError, Exception):
        app.add_exception_handler(kind, _handle_error)
    access = replace(access, origins=tuple(origin.rstrip("/") for origin in access.origins))
    app.add_middleware(AdmissionMiddleware, access=access)
    if access.origins:
        app.add_middleware(
            CORSMiddleware,
            allow_origins=access.origins,
            allow_methods=["GET", "POST"],
            allow_headers=["Authorization", "X-Occasion-Session"],
        )
    paths = {getattr(route, "path", "") for route in app.routes}
    app.add_middleware(MonitoringMiddleware, registry=registry, paths=paths)
    return app


def _declare_media(media_type: str) -> type[Response]:
    return type("MediaResponse", (Response,), {"media_type": media_type})


async def _handle_error(request: Request, error: Exception) -> Response:
    if isinstance(error, RequestValidationError):
        error = HTTPException(400, "Give the product in the query parameter id.")
    elif isinstance(error, DeviceError):
        logging.getLogger("occasion.http").error("%s", error)
    return build_error_response(error)


async def _wait_for_disconnect(request: Request) -> None:
    while (await request.receive())["type"] != "http.disconnect":
        pass


def _add_api_routes(app: FastAPI, scorer: Scorer, create_api: Callable[[], Api]) -> None:
    workers = ThreadPoolExecutor(get_worker_count(scorer), "occasion-http")

    async def run_in_worker(request: Request, job: Callable[..., T], *arguments: object) -> T:
        """Run a method of `Api` in the pool, or cancel it if the client disconnects first."""
        result: asyncio.Future[Any] = asyncio.wrap_future(
            workers.submit(lambda: job(create_api(), *arguments))
        )
        disconnect = asyncio.ensure_future(_wait_for_disconnect(request))
        try:
            await asyncio.wait([result, disconnect], return_when=asyncio.FIRST_COMPLETED)
            if not result.done():
                raise HTTPException(408, "The client disconnected.")
            return result.result()
        finally:
            result.cancel()
            disconnect.cancel()

    def add_post_route(name: str, route: Route) -> None:
        @app.post(
            f"/v1/{name}",
            name=name,
            operation_id=name,
            description=route.handler.__doc__,
            responses={200: {"model": route.response}},
            openapi_extra=describe_body(route.request, route.takes_json),
        )
        async def handle_request(request: Request) -> Response:
            fields = await read_request(request, route.request)
            result = await run_in_worker(request, route.handler, fields)
            return JSONResponse(result, headers=_NO_STORE)

    for name, route in POST_ROUTES.items():
        add_post_route(name, route)

    @app.get("/v1/featured", name="featured", response_model=schemas.FeaturedReply)
    async def list_featured(request: Request) -> Response:
        """Varied products on offer, for an idle screen."""
        return JSONResponse(await run_in_worker(request, Api.list_featured), headers=_NO_STORE)

    @app.get("/v1/photo", name="photo", response_class=_declare_media("image/jpeg"))
    async def get_photo(id: str, request: Request) -> Response:
        """A small JPEG of a catalogue item."""
        picture = await run_in_worker(request, Api.get_photo, id)
        return Response(picture, 200, {"Cache-Control": "private, max-age=600"}, "image/jpeg")

    @app.get("/v1/qr", name="qr", response_class=_declare_media("image/png"))
    async def get_qr_code(id: str, request: Request) -> Response:
        """A QR code for a catalogue item's link."""
        code = await run_in_worker(request, Api.render_qr_code, id)
        return Response(code, media_type="image/png")


def _add_status_routes(
    app: FastAPI, scorer: Scorer, catalog: LiveCatalog, options: KioskOptions
) -> None:
    @app.get("/healthz", name="health", response_model=schemas.HealthReply)
    async def get_health() -> Any:
        state = "none" if catalog.current is None else "stale" if catalog.is_stale else "current"
        return {"status": "ok", "backend": scorer.backend, "catalog": state}

    @app.get("/v1/info", name="info", response_model=schemas.InfoReply)
    async def get_info() -> Any:
        """The model's labels, the size of the catalogue and the shop's branding."""
        pipeline, branding = get_pipeline(scorer), options.branding
        weathers = pipeline.manifest.weathers
        return {
            "occasions": scorer.occasions,
            "dress_codes": list(pipeline.outfit_scorer.dress_codes),
            "categories": scorer.categories,
            "worn": pipeline.manifest.worn is not None,
            "weathers": [*weathers, "rain"] if weathers else [],
            "departments": DEPARTMENTS if catalog.current else [],
            "rotate": options.rotate,
            "catalog": len(catalog.current or ()),
            "shop": dict(branding) | {"logo": branding.logo and "logo"},
        }


def _add_page_routes(app: FastAPI, branding: Branding) -> None:
    @app.get("/", include_in_schema=False)
    async def get_page() -> Response:
        headers = {"Content-Security-Policy": _PAGE_POLICY, "Cache-Control": "no-cache"}
        return FileResponse(_PAGE_DIRECTORY / "index.html", headers=headers)

    if branding.logo:
        logo, logo_type = branding.logo.read_bytes(), LOGO_TYPES[branding.logo.suffix.lower()]

        @app.get("/logo", include_in_schema=False)
        async def get_logo() -> Response:
            return Response(logo, 200, {"Content-Security-Policy": _LOGO_POLICY}, logo_type)

    for suffix, media_type in _MEDIA_TYPES.items():
        mimetypes.add_type(media_type, suffix)
    app.mount("/page", _RevalidatedFiles(directory=_PAGE_DIRECTORY))
