"""Frame sources: every frame of a video file, or the newest frame of a live source."""

import os
import re
import threading
import time
from collections.abc import Generator
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from occasion.kiosk.containers import is_truncated
from occasion.runtime.errors import OccasionError
from occasion.runtime.images.opencv import load_opencv
from occasion.runtime.images.photos import load_photo
from occasion.runtime.support.directories import PHOTO_SUFFIXES
from occasion.runtime.support.files import PathLike
from occasion.runtime.support.progress import print_message

Source = int | PathLike
_CAMERA_WIDTH, _CAMERA_HEIGHT = 1280, 720
_FULL_SIZE = 2**16  # a `side` at which `load_photo` does not downscale
_RESYNC_ATTEMPTS = 100  # reads after a failed one, to tell corrupt data from the end of a file
# Seconds
_NETWORK_TIMEOUT = 5
_FIRST_FRAME_TIMEOUT = 10.0
_FRAME_TIMEOUT = 1.0
_MIN_RETRY_DELAY, _MAX_RETRY_DELAY = 0.25, 5.0
# Matches only if the host is unambiguous: a password may contain "/", "?" or "@".
_UNAMBIGUOUS_URL = re.compile(
    r"(?P<scheme>\w+)://([^/?#;&=]*@)?(?P<host>[\w.-]+|\[[\da-fA-F:]+\])(:\d+)?([/?#][^@]*)?"
)
_PLAIN_PATH = re.compile(r"([A-Za-z]:)?[^:@=!?]*")


class Frame(NamedTuple):
    pixels: NDArray[np.uint8] | None  # None while a live source is disconnected or frozen
    seconds: float


def read_frames(source: Source) -> Generator[Frame, None, None]:
    """Messages never quote `source`, which may contain credentials, unless it is a file path."""
    name = str(source)
    if name.isdecimal() and not os.path.isfile(name):
        return _read_live_source(int(name), f"camera {name}")
    if _is_pipeline(name):
        return _read_live_source(name, "the GStreamer pipeline")
    if "://" in name:
        url = _UNAMBIGUOUS_URL.fullmatch(name)
        return _read_live_source(name, f"{url['scheme']}://{url['host']}" if url else "the stream")
    if not os.path.exists(name):
        raise OccasionError(
            f"{name if _PLAIN_PATH.fullmatch(name) else 'The source'} does not exist. Give a "
            "camera index, a video file, a stream URL or a GStreamer pipeline with an appsink."
        )
    if os.path.splitext(name)[1].lower() in PHOTO_SUFFIXES - {".gif"}:
        return _read_photo(name)
    if os.path.isfile(name) or os.path.isdir(name):
        return _read_video_file(name)
    return _read_live_source(name, name)


def open_capture(source: int | str) -> Any:
    # Both FFmpeg and OpenCV log a stream's URL, with its credentials.
    os.environ["OPENCV_FFMPEG_LOGLEVEL"] = "-8"
    cv2 = load_opencv("Reading video")
    getattr(cv2.utils, "logging", cv2).setLogLevel(0)  # `cv2.utils.logging` is new in 4.13.
    if isinstance(source, str) and _is_pipeline(source):
        registry = cv2.videoio_registry
        if cv2.CAP_GSTREAMER not in filter(registry.hasBackend, registry.getBackends()):
            raise OccasionError(
                "This OpenCV was built without GStreamer, as the wheels on PyPI are. "
                "Use the system's OpenCV, such as JetPack's, or give the camera's index."
            )
        return cv2.VideoCapture(source, cv2.CAP_GSTREAMER)
    if isinstance(source, str) and "://" in source:
        timeout = 1000 * _NETWORK_TIMEOUT
        options = [cv2.CAP_PROP_OPEN_TIMEOUT_MSEC, timeout, cv2.CAP_PROP_READ_TIMEOUT_MSEC, timeout]
        capture = cv2.VideoCapture(source, cv2.CAP_FFMPEG, options)
    else:
        capture = cv2.VideoCapture(source)
        if isinstance(source, int) or not os.path.isfile(source):
            # Most cameras default to 480p. USB 2 carries 720p at the full rate only as MJPEG.
            capture.set(cv2.CAP_PROP_FOURCC, cv2.VideoWriter.fourcc(*"MJPG"))
            capture.set(cv2.CAP_PROP_FRAME_WIDTH, _CAMERA_WIDTH)
            capture.set(cv2.CAP_PROP_FRAME_HEIGHT, _CAMERA_HEIGHT)
            return capture
    capture.set(cv2.CAP_PROP_ORIENTATION_AUTO, 1)  # It is off by default in OpenCV 4.11.
    return capture


def _is_pipeline(name: str) -> bool:
    return "!" in name and "appsink" in name and not os.path.exists(name)


def _read_photo(path: str) -> Generator[Frame, None, None]:
    """OpenCV's video reader would ignore the EXIF orientation and the colour profile."""
    yield Frame(np.asarray(load_photo(path, side=_FULL_SIZE))[..., ::-1].copy(), 0.0)


def _read_video_file(path: str) -> Generator[Frame, None, None]:
    cv2 = load_opencv("Reading video")
    capture = open_capture(os.path.abspath(path))
    frame_count = 0
    try:
        declared_count = capture.get(cv2.CAP_PROP_FRAME_COUNT)
        frame_rate = capture.get(cv2.CAP_PROP_FPS)
        while (read := capture.read())[0]:
            yield Frame(read[1], frame_count / (frame_rate if frame_rate > 0 else 30))
            frame_count += 1
        is_corrupt = any(capture.grab() for _ in range(_RESYNC_ATTEMPTS))
    except cv2.error:
        is_corrupt = True
    finally:
        capture.release()
    if not frame_count:
        raise OccasionError(f"Cannot read {path}: it is damaged or is not a video.")
    if is_corrupt:
        raise OccasionError(f"{path} is damaged after frame {frame_count}.")
    # An edit list, a longer audio track or a variable frame rate also inflates `declared_count`.
    if frame_count < declared_count and is_truncated(path):
        raise OccasionError(
            f"{path} is truncated after {frame_count} of its {declared_count:.0f} frames."
        )


class _LiveReader(threading.Thread):
    """Keeps the newest frame of `source`, and reconnects with exponential backoff."""

    def __init__(self, source: int | str, label: str) -> None:
        super().__init__(name="occasion-camera", daemon=True)
        self._source = source
        self._label = label
        self._capture = open_capture(source)
        if not self._capture.isOpened():
            raise OccasionError(f"Cannot open {label}. Check that it is connected and not in use.")
        self._newest: NDArray[np.uint8] | None = None
        self._frame_ready = threading.Condition()
        self._is_snapshot = False  # The last connection gave exactly one frame.
        self.stopped = threading.Event()

    def wait_for_frame(self) -> Frame:
        timeout = _NETWORK_TIMEOUT if self._is_snapshot else _FRAME_TIMEOUT
        with self._frame_ready:
            self._frame_ready.wait_for(lambda: self._newest is not None, timeout)
            pixels, self._newest = self._newest, None
        return Frame(pixels, time.monotonic())

    def run(self) -> None:
        delay = _MIN_RETRY_DELAY
        while True:
            frame_count = self._read_until_failure()
            is_lost = frame_count > 1 or (self._is_snapshot and not frame_count)
            self._is_snapshot = frame_count == 1
            if is_lost and not self.stopped.is_set():
                print_message(f"Lost {self._label}. Reconnecting.")
            delay = _MIN_RETRY_DELAY if frame_count else min(2 * delay, _MAX_RETRY_DELAY)
            if self.stopped.wait(delay):
                return
            with suppress(Exception):
                self._capture = open_capture(self._source)

    def _read_until_failure(self) -> int:
        """Return the number of frames read. A driver's exception counts as a disconnection."""
        frame_count = 0
        with suppress(Exception):
            while not self.stopped.is_set() and (read := self._capture.read())[0]:
                frame_count += 1
                with self._frame_ready:
                    self._newest = read[1]
                    self._frame_ready.notify()
        with suppress(Exception):
            self._capture.release()
        return frame_count


def _read_live_source(source: int | str, label: str) -> Generator[Frame, None, None]:
    reader = _LiveReader(source, label)
    reader.start()
    deadline = time.monotonic() + _FIRST_FRAME_TIMEOUT
    try:
        while (frame := reader.wait_for_frame()).pixels is None:
            if frame.seconds > deadline:
                raise OccasionError(
                    f"Opened {label}, but it gave no frame in {_FIRST_FRAME_TIMEOUT:g} seconds. "
                    "Check that it is a video source and that no other program is using it."
                )
        while True:
            yield frame
            had_frame, frame = frame.pixels is not None, reader.wait_for_frame()
            if had_frame and frame.pixels is None:
                print_message(f"No picture from {label}. There is no result until it resumes.")
    finally:
        reader.stopped.set()
        reader.join(_NETWORK_TIMEOUT)
