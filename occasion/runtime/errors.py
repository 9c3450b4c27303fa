"""The errors that a user can cause."""

from collections.abc import Iterator
from contextlib import contextmanager


class OccasionError(Exception):
    """An error that the user can correct. The message names the cause and the remedy."""

    code = "bad-request"  # stable, and also what the HTTP service returns


class PhotoError(OccasionError):
    """One photo cannot be read."""

    code = "bad-photo"


class NoGarmentError(OccasionError):
    """None of an outfit's photos shows a garment."""

    code = "no-garment"


class DeviceError(OccasionError):
    """A backend cannot run on this machine, or gives wrong outputs on it."""

    code = "device-error"


@contextmanager
def require_extra(extra: str, purpose: str) -> Iterator[None]:
    """Turn a failed import of an optional package into advice on what to install."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise OccasionError(
            f"{purpose} needs the package {error.name!r}. "
            f'Install it from the project\'s directory with: pip install ".[{extra}]"'
        ) from error
