"""Progress and messages, on stderr."""

from collections.abc import Iterable
from functools import cache
from typing import TYPE_CHECKING, TypeVar

if TYPE_CHECKING:
    from rich.console import Console

T = TypeVar("T")


@cache
def _get_console() -> "Console":
    from rich.console import Console

    return Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)


def escape_control_characters(text: str) -> str:
    """Escape control characters, so that a file name cannot inject terminal commands."""
    return "".join(c if c.isprintable() or c == "\n" else ascii(c)[1:-1] for c in text)


def print_message(message: str) -> None:
    _get_console().print(escape_control_characters(message))


def track_progress(steps: Iterable[T], label: str, total: int | None = None) -> Iterable[T]:
    from rich.progress import track

    console = _get_console()
    return track(
        steps, label, total, console=console, transient=True, disable=not console.is_terminal
    )
