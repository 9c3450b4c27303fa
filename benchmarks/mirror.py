"""How the mirror follows a fitting: `python benchmarks/mirror.py DATA`."""

import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import click
import cv2
import httpx
import numpy as np
from common import data_argument, print_table, run_server, split_option
from fittings import EVENT, SCENARIOS, Cast, Video, create_video, render_video

from occasion import Scorer
from occasion.kiosk.messages import MirrorReply, MirrorRequest
from occasion.kiosk.sessions import Sessions
from occasion.runtime.images.pixels import compute_iou
from occasion.runtime.scorer import get_pipeline

READ_TIMEOUT = 2.0  # seconds from a change of clothes to its reading
CLEAR_TIMEOUT = 0.5  # seconds from a person's replacement, after which their result is inherited


class Step(NamedTuple):
    seconds: float
    boxes: list  # of each actor
    reply: MirrorReply


def play_video(scorer: Scorer, video: Video) -> list[Step]:
    """Send each frame with its own timestamp, so that the machine's speed has no effect."""
    sessions = Sessions(get_pipeline(scorer))
    steps = []
    for seconds, frame, boxes, touched in render_video(video):
        request = MirrorRequest(session="a", occasion="work", timestamp=seconds, touched=touched)
        steps.append(Step(seconds, boxes, sessions.process_frame(frame, request)))
    return steps


def find_followed_actor(step: Step) -> int | None:
    """None if nobody is marked, or if the actors overlap too much to tell."""
    if step.reply.person is None:
        return None
    overlaps = [compute_iou(step.reply.person, box) if box else 0 for box in step.boxes]
    best = int(np.argmax(overlaps))
    return best if overlaps[best] > 2 * (sum(overlaps) - overlaps[best]) else None


def get_summary(reply: MirrorReply) -> tuple:
    names = reply.result and [item["name"] for item in reply.result["items"]]
    return reply.state, reply.visit, reply.reading, names, reply.result and reply.result["suits"]


def check_video(scenario: str, video: Video, steps: Sequence[Step]) -> dict[str, bool]:
    """A shopper who was not read before the event fails every check but that of inheritance."""
    index = max(i for i, step in enumerate(steps) if step.seconds < EVENT)
    before, later, last = steps[index].reply, steps[index:], steps[-1].reply
    is_ready = before.state == "ready"
    if scenario.startswith("changeover"):
        is_inherited = is_ready and any(
            step.reply.reading == before.reading
            and (find_followed_actor(step) == 1 or step.seconds > video.event + CLEAR_TIMEOUT)
            for step in later
        )
        return {
            "choices cleared": is_ready and last.visit != before.visit,
            "no reading inherited": not is_inherited,
            "successor read": last.state == "ready" and last.reading != before.reading,
        }
    checks = {"choices kept": is_ready and all(s.reply.visit == before.visit for s in later)}
    if scenario in ("jacket", "top"):
        after = [s.reply for s in steps if s.seconds <= video.event + READ_TIMEOUT][-1]
        is_read = is_ready and after.state == "ready" and after.reading != before.reading
        items = after.result["items"] if is_read and after.result else []
        checks["read within 2 s"] = is_read
        checks["and named"] = any(
            video.colour in item["name"] if video.colour else item["category"] == "outerwear"
            for item in items
        )
        return checks
    summaries = [get_summary(step.reply) for step in later]
    checks["nothing changes"] = is_ready and all(each == summaries[0] for each in summaries)
    if scenario == "companion":
        checks["same person marked"] = all(find_followed_actor(step) != 1 for step in later)
    return checks


def measure_scenario(scorer: Scorer, cast: Cast, scenario: str, count: int) -> Iterator[tuple]:
    videos = [create_video(cast, scenario, index) for index in range(count)]
    results = [check_video(scenario, video, play_video(scorer, video)) for video in videos]
    for name in results[0]:
        failed = [f"{i} ({videos[i].variant})" for i, each in enumerate(results) if not each[name]]
        yield scenario, name, f"{count - len(failed)} of {count}", ", ".join(failed)


def measure_http(cast: Cast, model: str | None) -> Iterator[tuple]:
    """Times of 720p JPEGs at ten a second, with the continuation, as the page sends them."""
    with (
        run_server("--device", "cpu", *(["--model", model] if model else [])) as (address, _),
        httpx.Client(base_url=address, timeout=60) as http,
    ):
        for scenario in ("turn", "jacket", "companion", "screen"):
            times = []
            for index in range(4):
                fields = {"session": f"{scenario} {index}", "occasion": "work"}
                for shot in render_video(create_video(cast, scenario, index), frame_rate=10):
                    jpeg = cv2.imencode(".jpg", cv2.resize(shot.frame, (1280, 720)))[1].tobytes()
                    fields |= {"timestamp": shot.seconds, "touched": shot.touched}
                    start = time.perf_counter()
                    response = http.post("/v1/mirror", data=fields, files={"images": jpeg})
                    times.append(1000 * (time.perf_counter() - start))
                    fields["continuation"] = response.raise_for_status().json()["continuation"]
            yield scenario, *np.percentile(times, [50, 90]), np.mean(times)


@click.command()
@data_argument
@split_option
@click.option("--model")
@click.option("--count", default=50, show_default=True, help="Videos of each scenario.")
@click.option("--only", multiple=True, type=click.Choice([*SCENARIOS, "http"]))
@click.option("--threads", type=int)
def main(
    data: Path, split: str, model: str | None, count: int, only: Sequence[str], threads: int | None
) -> None:
    scorer, cast = Scorer(model, "cpu", threads), Cast(data, split)
    scenarios = [name for name in SCENARIOS if name in only or not only]
    rows = (row for name in scenarios for row in measure_scenario(scorer, cast, name, count))
    if scenarios:
        print_table(f"people, {split}", ["scenario", "check", "passed", "failed videos"], rows)
    if "http" in only or not only:
        headings = ["scenario", "median", "90th percentile", "mean"]
        print_table("A moving 720p frame over HTTP, ms", headings, measure_http(cast, model))


if __name__ == "__main__":
    main()
