"""Fetches a product's photo from a file or a URL, and removes the secrets from URLs."""

import hashlib
import json
import os
import re
import threading
import time
from collections import Counter, defaultdict
from collections.abc import Iterable
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

from occasion.runtime.errors import PhotoError

if TYPE_CHECKING:
    import requests
    import tenacity

MAX_DOWNLOAD_BYTES = 40 * 2**20
DOWNLOAD_TIMEOUT = 30.0  # seconds
MAX_CONCURRENT_DOWNLOADS = 8
_MAX_ATTEMPTS = 3
_MAX_THROTTLED_ATTEMPTS = 6  # Concurrent downloads compete for a rate limit.
_BACKOFF_SECONDS = 0.4
_MAX_RETRY_AFTER = 60  # seconds
_MAX_REDIRECTS = 5
_MAX_CONSECUTIVE_FAILURES = 24  # per host, after which it gets no more requests
_RETRYABLE_STATUSES = (408, 429, 500, 502, 503, 504)
_VALIDATOR_HEADERS = {"ETag": "If-None-Match", "Last-Modified": "If-Modified-Since"}

# The optional group matches a password with an unescaped "/", "?" or "#": no port follows its ":".
_CREDENTIALS = re.compile(r"^([^/]*//)(?:[^/?#@:\[]*:(?!\d*(?:[/?#]|$))[^@]*)?[^/?#]*@")
_PARAMETERS = re.compile(r"[?#;].*", re.DOTALL)
_URL_IN_TEXT = re.compile(r"""(?<![^\s,|:])//(?:(?!,(?:https?:)?//)[^\s"<>|])+""")


class FetchResult(NamedTuple):
    stamp: str  # the cache validator for the next fetch
    digest: str  # empty if the stamp shows that the photo is unchanged
    photo: str | bytes | None = None  # a path or the content


class _RetryableError(PhotoError):
    """A transient failure."""


class _ThrottledError(_RetryableError):
    """A transient failure with a Retry-After header."""


def is_url(text: str) -> bool:
    return text[:8].lower().startswith(("http://", "https://"))


def remove_credentials(url: str) -> str:
    return _CREDENTIALS.sub(r"\1", url) if "@" in url else url


def redact_url(url: str) -> str:
    """Keep only the scheme, host and path: any other part may hold a secret."""
    return _PARAMETERS.sub("", remove_credentials(url))


def redact_location(location: str) -> str:
    """Redact `location` if it is a URL. A file name may contain "?" and "#"."""
    return redact_url(location) if is_url(location) else location


def redact_attributes(attributes: dict[str, list[str]]) -> dict[str, list[str]]:
    """Redact the URLs in all cells. A product's link is public, and keeps its query."""

    def redact_column(name: str, cells: list[str]) -> list[str]:
        redact = remove_credentials if name == "link" else redact_url
        substitute = partial(_URL_IN_TEXT.sub, lambda match: redact(match[0]))
        return [substitute(cell) if "//" in cell else cell for cell in cells]

    return {name: redact_column(name, cells) for name, cells in attributes.items()}


def format_url_stamp(url: str, validators: str) -> str:
    """`validators` hold for one URL. Its hash stands in for the query, which is not stored."""
    return f"{_compute_digest([remove_credentials(url).encode()])[:8]} {validators}"


def _compute_digest(chunks: Iterable[bytes]) -> str:
    hasher = hashlib.sha256()
    for chunk in chunks:
        hasher.update(chunk)
    return hasher.hexdigest()[:32]


def fetch_file(path: str, stamp: str) -> FetchResult:
    """Hash the file only if its size or timestamps differ from `stamp`."""
    try:
        status = os.stat(path)
        current_stamp = f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"
        if current_stamp == stamp:
            return FetchResult(stamp, "")
        with open(path, "rb") as file:
            digest = _compute_digest(iter(lambda: file.read(1 << 18), b""))
        return FetchResult(current_stamp, digest, path)
    except (OSError, ValueError) as error:
        raise PhotoError(f"Cannot read {path}: {getattr(error, 'strerror', error)}.") from error


class Downloader:
    """Thread-safe. Failure counts and Retry-After apply to all requests to a host."""

    def __init__(self) -> None:
        self._local = threading.local()
        self._failure_counts: Counter[str] = Counter()
        self._resume_times: dict[str, float] = defaultdict(float)
        self._cancelled = threading.Event()

    def cancel(self) -> None:
        self._cancelled.set()

    def fetch(self, url: str, stamp: str) -> FetchResult:
        import tenacity

        redacted_url = redact_url(url)
        retrying = tenacity.Retrying(
            retry=tenacity.retry_if_exception_type(_RetryableError),
            stop=_is_last_attempt,
            wait=tenacity.wait_exponential(_BACKOFF_SECONDS, max=2 * _BACKOFF_SECONDS),
            reraise=True,
        )
        try:
            return retrying(self._download, url, redacted_url.split("/")[2], stamp)
        except PhotoError as error:
            # The chained exceptions quote the URL with its secrets.
            raise PhotoError(f"Cannot download {redacted_url}: {error}.") from None

    def _get_session(self) -> "requests.Session":
        import requests

        if not hasattr(self._local, "session"):
            self._local.session = requests.Session()
            self._local.session.max_redirects = _MAX_REDIRECTS
            self._local.session.headers["User-Agent"] = "occasion"
            self._local.session.hooks["response"].append(_discard_redirect_body)
        return self._local.session

    def _wait_for_host(self, host: str) -> None:
        if self._failure_counts[host] >= _MAX_CONSECUTIVE_FAILURES:
            raise PhotoError(f"{self._failure_counts[host]} consecutive requests to {host} failed")
        delay = self._resume_times[host] - time.monotonic()
        if delay > _MAX_RETRY_AFTER:
            raise PhotoError(f"{host} sent a Retry-After of more than {_MAX_RETRY_AFTER} seconds")
        if self._cancelled.wait(max(0, delay)):
            raise PhotoError("the update was cancelled")

    def _check_status(self, response: "requests.Response", host: str) -> None:
        message = f"the server answered {response.status_code}"
        is_retryable = response.status_code in _RETRYABLE_STATUSES
        if is_retryable and (delay := _parse_retry_after(response)):
            self._failure_counts[host] += 1
            self._resume_times[host] = max(self._resume_times[host], time.monotonic() + delay)
            raise _ThrottledError(message)
        self._failure_counts[host] = 0
        is_conditional = not response.request.headers.keys().isdisjoint(_VALIDATOR_HEADERS.values())
        if response.status_code not in ((200, 304) if is_conditional else (200,)):
            raise (_RetryableError if is_retryable else PhotoError)(message)

    def _download(self, url: str, host: str, stamp: str) -> FetchResult:
        import requests
        import urllib3

        self._wait_for_host(host)
        deadline = time.monotonic() + DOWNLOAD_TIMEOUT
        prefix = format_url_stamp(url, "")
        conditions = json.loads(stamp.removeprefix(prefix)) if stamp.startswith(prefix) else {}
        try:
            with self._get_session().get(
                url, headers=conditions, stream=True, timeout=DOWNLOAD_TIMEOUT / 3
            ) as response:
                self._check_status(response, host)
                if response.status_code == requests.codes.not_modified:
                    return FetchResult(stamp, "")
                content = _read_body(response.raw, deadline)
        except (requests.ConnectionError, requests.Timeout) as error:
            self._failure_counts[host] += 1
            cause = "timed out" if isinstance(error, requests.Timeout) else "is unreachable"
            raise _RetryableError(f"{host} {cause}") from error
        except requests.TooManyRedirects as error:
            raise PhotoError(f"it is redirected more than {_MAX_REDIRECTS} times") from error
        except (requests.RequestException, ValueError) as error:
            raise PhotoError("the URL, or the target of a redirect, is invalid") from error
        except urllib3.exceptions.ReadTimeoutError as error:
            raise _RetryableError(f"{host} timed out") from error
        except urllib3.exceptions.HTTPError as error:
            raise _RetryableError("the connection closed before the end of the body") from error
        validators = {
            condition: response.headers[name]
            for name, condition in _VALIDATOR_HEADERS.items()
            if name in response.headers
        }
        return FetchResult(prefix + json.dumps(validators), _compute_digest([content]), content)


def _is_last_attempt(state: "tenacity.RetryCallState") -> bool:
    is_throttled = state.outcome and isinstance(state.outcome.exception(), _ThrottledError)
    return state.attempt_number >= (_MAX_THROTTLED_ATTEMPTS if is_throttled else _MAX_ATTEMPTS)


def _parse_retry_after(response: "requests.Response") -> float:
    """Return the delay in seconds, or 0 if the header is absent or invalid."""
    import urllib3

    try:
        return urllib3.Retry().parse_retry_after(response.headers.get("Retry-After", "0"))
    except (urllib3.exceptions.InvalidHeader, ValueError, OverflowError):
        return 0


def _discard_redirect_body(response: "requests.Response", **_: Any) -> None:
    """requests would otherwise read all of it into memory, with no size or time limit."""
    if response.is_redirect:
        response.close()


def _read_body(stream: Any, deadline: float) -> bytes:
    content = bytearray()
    # `read1` returns what has arrived, so a slow server cannot block past `deadline`.
    while chunk := stream.read1(1 << 16, decode_content=True):
        content += chunk
        if len(content) > MAX_DOWNLOAD_BYTES:
            raise PhotoError(f"it is over the limit of {MAX_DOWNLOAD_BYTES >> 20} MiB")
        if time.monotonic() > deadline:
            raise PhotoError(f"it took more than {DOWNLOAD_TIMEOUT:.0f} seconds")
    return bytes(content)
