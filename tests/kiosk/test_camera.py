"""Frame sources: video files, mock cameras, and streams from a loopback server."""

import os
import subprocess
import sys
import threading
from contextlib import closing, contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer
from itertools import count, islice
from pathlib import Path

import cv2
import numpy as np
import pytest
from conftest import run_cli, write_video
from PIL import Image

from occasion import OccasionError
from occasion.kiosk import camera
from occasion.kiosk.camera import read_frames

FRAMES = list(np.random.default_rng(0).integers(256, size=(20, 48, 64, 3), dtype=np.uint8))


@pytest.fixture
def install_camera(monkeypatch):
    """Each connection gives the next number of frames in `frame_counts`; later ones give none."""

    def install(*frame_counts, is_opened=True, error=None):
        counts, frame_numbers = iter(frame_counts), count(1)

        class MockCapture:
            open_count = 0
            exhausted = threading.Event()

            def __init__(self, source):
                self.remaining = next(counts, None)
                MockCapture.open_count += 1
                if self.remaining is None:
                    self.exhausted.set()

            def isOpened(self):
                return is_opened

            def read(self):
                if self.remaining:
                    self.remaining -= 1
                    return True, next(frame_numbers)
                if error:
                    raise error
                return False, None

            def release(self):
                MockCapture.open_count -= 1

        monkeypatch.setattr(camera, "open_capture", MockCapture)
        monkeypatch.setattr(camera, "_MIN_RETRY_DELAY", 0.001)
        monkeypatch.setattr(camera, "_FIRST_FRAME_TIMEOUT", 600)
        return MockCapture

    return install


@pytest.mark.parametrize("error", [None, cv2.error("corrupt frame")])
def test_a_live_source_reconnects_and_gives_its_newest_frame(install_camera, error):
    capture = install_camera(20, 0, 20, error=error)
    with closing(read_frames(0)) as frames:
        first = next(frames)
        assert capture.exhausted.wait(600)
        assert 40 in (first.pixels, next(frames).pixels)
    assert capture.open_count == 0


@pytest.mark.parametrize(
    "frame_counts, expected", [((1, 1, 1, 1), 1), ((5, 0, 0, 5), 2), ((0, 0, 1), 1)]
)
def test_a_loss_is_logged_once_and_a_snapshot_is_no_loss(
    install_camera, capsys, frame_counts, expected
):
    capture = install_camera(*frame_counts, 0)
    with closing(read_frames(0)) as frames:
        next(frames)
        assert capture.exhausted.wait(600)
    assert capsys.readouterr().err.count("Lost camera 0") == expected


def test_a_camera_that_gives_no_frames_is_an_error(install_camera, monkeypatch):
    install_camera()
    monkeypatch.setattr(camera, "_FIRST_FRAME_TIMEOUT", 0)
    monkeypatch.setattr(camera, "_FRAME_TIMEOUT", 0.02)
    with pytest.raises(OccasionError, match="camera 0, but it gave no frame"):
        next(read_frames(0))


@pytest.mark.parametrize(
    "source, expected",
    [
        ("rtsp://admin:SECRET@cam.example:554/live?key=SECRET", "open rtsp://cam.example. "),
        ("rtsp://admin:SECRET@SECRET@[::1]/live", "open rtsp://[::1]. "),
        ("rtsp://cam.example/user=admin&password=SECRET&channel=1", "open rtsp://cam.example. "),
        ("rtsp://admin:SECRET/SECRET@cam.example/live", "the stream"),
        ("rtsp://SECRET:12/SECRET@cam.example/live", "the stream"),
        ("rtsp://admin:SECRET@SECRET?SECRET@cam.example", "the stream"),
        ("http://cam.example/video?password=SECRET@SECRET", "the stream"),
        ("rtsp://cam.example;password=SECRET@SECRET", "the stream"),
        ("rtspsrc location=rtsp://cam.example user-pw=SECRET ! appsink", "pipeline"),
        ("rtspsrc user-pw=SECRET location=rtsp://cam.example ! decodebin", "the stream"),
        ("rtspsrc user-pw=SECRET ! decodebin", "The source does not exist"),
        ("admin:SECRET@cam.example/live", "The source does not exist"),
        ("videos/absent.mp4", "videos/absent.mp4 does not exist"),
    ],
)
def test_errors_name_a_source_without_its_secrets(install_camera, source, expected):
    install_camera(is_opened=False)
    with pytest.raises(OccasionError) as error:
        next(read_frames(source))
    assert expected in str(error.value) and "SECRET" not in str(error.value)


def test_an_unquoted_pipeline_is_not_echoed():
    output = run_cli("watch", "rtspsrc", "user-pw=SECRET", "!", "appsink", code=2).stderr
    assert "in quotes" in output and "SECRET" not in output


@contextmanager
def serve_content(content):
    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            self.send_header("Content-Length", str(len(content)))
            self.end_headers()
            self.wfile.write(content)

        def log_message(self, *arguments):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        try:
            yield f"http://admin:SECRET@127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


def test_opencv_and_ffmpeg_print_no_secret_even_when_set_to_verbose():
    verbose = {"OPENCV_LOG_LEVEL": "DEBUG", "OPENCV_FFMPEG_LOGLEVEL": "56", "no_proxy": "*"}
    with serve_content(b"not a video") as address:
        command = [sys.executable, "-m", "occasion", "watch", f"{address}/SECRET?password=SECRET"]
        process = subprocess.run(command, capture_output=True, text=True, env=os.environ | verbose)
    assert "Cannot open http://127.0.0.1." in process.stderr
    assert "SECRET" not in process.stdout + process.stderr


@pytest.mark.parametrize("path", ["snapshot.jpg", "snapshot.cgi?channel=1"])
def test_a_snapshot_url_is_polled_silently(outfit, capsys, monkeypatch, path):
    monkeypatch.setenv("no_proxy", "*")
    monkeypatch.setattr(camera, "_NETWORK_TIMEOUT", 600)
    with (
        serve_content(Path(outfit[0]).read_bytes()) as address,
        closing(read_frames(f"{address}/{path}")) as frames,
    ):
        assert len(list(islice((frame for frame in frames if frame.pixels is not None), 3))) == 3
    assert not capsys.readouterr().err


@pytest.mark.parametrize("suffix", [".avi", ".mkv"])
def test_a_truncated_video_is_an_error_after_its_frames(tmp_path, suffix):
    path = write_video(tmp_path / f"video{suffix}", FRAMES)
    assert len(list(read_frames(path))) == 20
    os.truncate(path, path.stat().st_size * 2 // 3)
    frames = read_frames(path)
    assert len(list(islice(frames, 5))) == 5
    with pytest.raises(OccasionError, match="truncated after .* of its 20 frames"):
        list(frames)


def test_an_mp4_is_truncated_only_if_its_media_data_is(tmp_path):
    content = write_video(tmp_path / "video.mp4", FRAMES, codec="mp4v").read_bytes()
    for variant, expected in (
        (content, False),
        (content + b"\x7f\0\0\0SEFT" + bytes(20), False),
        (content[: len(content) // 2], True),
    ):
        (tmp_path / "variant.mp4").write_bytes(variant)
        assert camera.is_truncated(tmp_path / "variant.mp4") == expected


def test_an_mp4_with_an_edit_list_and_a_rotation_is_read_upright_to_its_end(tmp_path):
    path = write_video(tmp_path / "video.mp4", FRAMES, 10, "mp4v")
    content = bytearray(path.read_bytes())
    duration = content.rindex(b"elst") + 12
    content[duration : duration + 4] = (
        int.from_bytes(content[duration : duration + 4], "big") // 2
    ).to_bytes(4, "big")
    matrix = content.rindex(b"tkhd") + 44
    content[matrix : matrix + 20] = np.array([0, 2**16, 0, -(2**16), 0], ">i4").tobytes()
    path.write_bytes(content)
    assert [frame.pixels.shape for frame in read_frames(path)] == [(64, 48, 3)] * 10


def test_corrupt_data_inside_a_video_is_an_error(tmp_path):
    path = write_video(tmp_path / "video.mov", FRAMES)
    content = bytearray(path.read_bytes())
    third = len(content) // 3
    content[third : 2 * third] = bytes(third)
    path.write_bytes(content)
    with pytest.raises(OccasionError, match="damaged after frame"):
        list(read_frames(path))


def test_ordinary_videos_are_read_to_their_end(real_data):
    for name, expected in (("trimmed.mp4", 30), ("long-audio.mkv", 18), ("turned.mp4", 18)):
        assert len(list(read_frames(real_data / "cases" / "videos" / name))) == expected


def test_a_photo_is_read_upright(outfit, tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6
    upright = Image.open(outfit[0])
    upright.transpose(Image.Transpose.ROTATE_90).save(tmp_path / "rotated.png", exif=exif)
    (frame,) = read_frames(tmp_path / "rotated.png")
    assert np.array_equal(frame.pixels[..., ::-1], upright)
