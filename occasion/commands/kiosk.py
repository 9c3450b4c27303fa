"""watch and serve."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import click

from occasion.commands import options
from occasion.commands.config import apply_config
from occasion.runtime.errors import OccasionError, require_extra

if TYPE_CHECKING:
    from occasion import Scorer
    from occasion.kiosk.branding import Branding


_rotate_option = click.option(
    "--rotate",
    type=click.Choice([0, 90, 180, 270]),
    default=0,
    help="Degrees clockwise that turn the camera's picture upright.",
)


@click.command()
@click.argument("sources", nargs=-1, required=True, metavar="SOURCE")
@options.occasion
@options.weather
@_rotate_option
@options.with_scorer
def watch(
    scorer: "Scorer", sources: Sequence[str], occasion: str | None, weather: str | None, rotate: int
) -> None:
    """Score a camera (0, 1, ...), a video file, a stream or a GStreamer pipeline, as JSON lines."""
    from occasion.kiosk.watching import visits

    if len(sources) > 1:  # Click's own error would print the extra arguments, with any password.
        raise click.UsageError("Give one SOURCE. Put a GStreamer pipeline in quotes.")
    options.print_json(
        {"frame": frame_index, "person": result is not None}
        | ({"visit": visit, **result.to_dict()} if result else {})
        for frame_index, (visit, result) in enumerate(
            visits(scorer, sources[0], occasion, weather=weather, rotate=rotate)
        )
    )


@click.command()
@click.option(
    "--config",
    "branding",
    type=options.PATH,
    is_eager=True,
    callback=apply_config,
    help="A TOML file with any of these options, the shop's branding and its rules.",
)
@click.option(
    "--host", default="127.0.0.1", show_default=True, help="Any but loopback needs a token."
)
@click.option("--port", type=click.IntRange(0, 65535), default=8000, show_default=True)
@click.option("--catalog", "path", type=options.PATH, help="A file from `occasion index`.")
@click.option("--token", envvar="OCCASION_TOKEN", show_envvar=True, help="Callers must send it.")
@click.option(
    "--allow-origin", "origins", multiple=True, metavar="URL", help="A web page that may call."
)
@click.option(
    "--allow-host", "hosts", multiple=True, metavar="NAME", help="A name that it is reached by."
)
@click.option("--where", multiple=True, metavar="KEY=VALUE", help="Offer only what passes this.")
@click.option("--show", multiple=True, metavar="COLUMN", help="Serve this private column too.")
@click.option(
    "--log-level",
    type=click.Choice(["debug", "info", "warning", "error"], case_sensitive=False),
    default="info",
    show_default=True,
)
@_rotate_option
@options.with_scorer
def serve(
    scorer: "Scorer",
    branding: "Branding",
    log_level: str,
    host: str,
    port: int,
    path: Path | None,
    token: str | None,
    origins: Sequence[str],
    hosts: Sequence[str],
    where: Sequence[str],
    show: Sequence[str],
    rotate: int,
) -> None:
    """Serve the kiosk page and the HTTP API."""
    with require_extra("serve", "The HTTP service"):
        from occasion.kiosk import server
        from occasion.kiosk.app import KioskOptions
        from occasion.kiosk.middleware import Access
        from occasion.kiosk.monitoring import configure_logging

    if (where or show) and not path:
        raise OccasionError("--where and --show need --catalog.")
    configure_logging(log_level)
    access = Access(token or None, tuple(origins), tuple(hosts))
    server.serve(scorer, path, host, port, access, KioskOptions(where, show, rotate, branding))


COMMANDS = [watch, serve]
