"""Long runs of `score`, `watch` and `serve`, for the fault table. Each gives one verdict."""

import itertools
import json
import os
import subprocess
import threading
import time
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import cv2
import httpx
import inputs
from common import build_command, build_uploads, read_process_status, run_server

from occasion import Scorer

_WARMUP_FRACTION = 0.1  # of a run, after which resource usage must not grow
_TOLERANCES = (25, 2, 6)  # allowed growth in megabytes, threads and open files
_FRAMES_PER_SECOND, _CLIENTS = 15, 8


def _read_usage(process: int) -> tuple[int, int, int]:
    files = len(os.listdir(f"/proc/{process}/fd"))
    return (
        read_process_status("VmRSS", process) // 1024,
        read_process_status("Threads", process),
        files,
    )


def _monitor_process(
    process: int, steps: Iterable[tuple[float, bool]], unit: str
) -> tuple[bool, str]:
    """Each of `steps` is the completed fraction of the run, and whether its result was correct."""
    baseline, count, error_count = None, 0, 0
    for fraction, is_correct in steps:
        count, error_count = count + 1, error_count + (not is_correct)
        baseline = baseline or (fraction >= _WARMUP_FRACTION and _read_usage(process))
        if fraction >= 1:
            break
    else:
        return False, f"it ended after {count:,} {unit}"
    pairs = list(zip(baseline, _read_usage(process), strict=True))
    is_stable = all(
        late - first <= tolerance
        for (first, late), tolerance in zip(pairs, _TOLERANCES, strict=True)
    )
    usage = "{} → {} MB, {} → {} threads, {} → {} files".format(*itertools.chain(*pairs))
    return is_stable and not error_count, f"{count:,} {unit}, {error_count} drifted; {usage}"


def _make_progress_timer(minutes: float) -> Callable[[], float]:
    start = time.monotonic()
    return lambda: (time.monotonic() - start) / (60 * minutes)


def run_score(data: Path, count: int) -> tuple[bool, str]:
    scorer, photos = Scorer(device="cpu"), inputs.list_garment_photos(data)
    outfits = [photos[n : n + 2 + n % 2] for n in range(500)]
    first = [scorer.score(outfit) for outfit in outfits]
    steps = (
        ((n + 1) / count, scorer.score(outfits[n % 500]) == first[n % 500]) for n in range(count)
    )
    return _monitor_process(os.getpid(), steps, "scores")


def run_watch(data: Path, minutes: float) -> tuple[bool, str]:
    """A swaying person on a loopback stream that drops every 20 seconds."""
    frames = inputs.generate_frames(inputs.load_people(data)[0], (1280, 720), 20)
    jpegs = [cv2.imencode(".jpg", frame)[1].tobytes() for frame in frames]

    class Camera(BaseHTTPRequestHandler):
        def do_GET(self) -> None:
            self.send_response_only(200)
            self.send_header("Content-Type", "multipart/x-mixed-replace; boundary=frame")
            self.end_headers()
            for jpeg in jpegs * _FRAMES_PER_SECOND:
                head = f"--frame\r\nContent-Type: image/jpeg\r\nContent-Length: {len(jpeg)}\r\n\r\n"
                self.wfile.write(head.encode() + jpeg + b"\r\n")
                time.sleep(1 / _FRAMES_PER_SECOND)

    camera = ThreadingHTTPServer(("127.0.0.1", 0), Camera)
    camera.handle_error = lambda *_: None  # ignore the client's disconnects
    threading.Thread(target=camera.serve_forever, daemon=True).start()
    arguments = build_command("watch", f"http://127.0.0.1:{camera.server_port}/live.mjpg")
    with subprocess.Popen(arguments, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as process:
        try:
            seen = (line["occasion"] for line in map(json.loads, process.stdout) if line["person"])
            expected, get_progress = (
                next(itertools.islice(seen, 30, None)),
                _make_progress_timer(minutes),
            )
            return _monitor_process(
                process.pid, ((get_progress(), shown == expected) for shown in seen), "results"
            )
        finally:
            process.kill()
            camera.shutdown()


def run_serve(data: Path, catalog: Path, minutes: float) -> tuple[bool, str]:
    photos = inputs.list_garment_photos(data)
    frame = cv2.imencode(
        ".jpg", next(inputs.generate_frames(inputs.load_people(data)[0], (1280, 720), 1))
    )[1]
    requests = [
        ("score", build_uploads(photos[:5])),
        ("worn", [("images", frame.tobytes())]),
        ("fill", build_uploads(photos[:2]) + build_uploads(photos[5:8], "choices")),
        ("complete", build_uploads(photos[:1])),
        ("swap", build_uploads(photos[:3])),
        ("search", build_uploads(photos[:1])),
        ("score", [("images", b"no photo")]),
    ]
    with (
        run_server("--catalog", catalog) as (address, process),
        httpx.Client(trust_env=False, timeout=60) as client,
        ThreadPoolExecutor(_CLIENTS) as clients,
    ):

        def send_all_requests() -> list[str]:
            def send_request(request: tuple) -> str:
                return client.post(f"{address}/v1/{request[0]}", files=request[1]).text

            return list(clients.map(send_request, requests * 2))

        first, get_progress = send_all_requests(), _make_progress_timer(minutes)
        rounds = (zip(send_all_requests(), first, strict=True) for _ in itertools.count())
        steps = ((get_progress(), now == then) for pairs in rounds for now, then in pairs)
        return _monitor_process(process.pid, steps, "requests")
