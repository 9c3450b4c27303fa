"""The fault table. It needs Linux with user namespaces, for small disks and a read-only home."""

import multiprocessing
import os
import random
import shlex
import shutil
import signal
import sqlite3
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

import click
import inputs
import soak
from common import EXAMPLES, build_command, data_argument, print_table, run_server
from PIL import Image

import occasion
from occasion import Catalog, OccasionError, Scorer
from occasion.runtime.model.directory import BUNDLED, Model

Row = tuple[str, bool, str]
_QUIET = {"stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE, "text": True}


@dataclass
class Writer:
    """A command that writes `output_path`, and a check that raises if the output is unreadable."""

    name: str
    arguments: Callable[[Path], list[str]]
    check: Callable[[Path], object]
    restarts: bool = False  # delete the output before each run, or the command would skip its work

    def is_readable(self, output_path: Path) -> bool:
        try:
            self.check(output_path)
        except OccasionError:
            return False
        return True


def list_writers(data: Path, temporary_directory: Path, scorer: Scorer) -> list[Writer]:
    photos = inputs.link_photos(
        inputs.list_garment_photos(data)[:400], temporary_directory / "photos"
    )
    outfits = (
        "|".join(path.stem for path in group) for group in zip(*[photos.iterdir()] * 4, strict=True)
    )
    (photos / "outfits.csv").write_text("items\n" + "\n".join(list(outfits)[:40]))
    train_arguments = [
        "train",
        photos,
        "--from",
        "default",
        "--set=steps=100",
        "--set=checks=20",
        "--set=batch=8",
    ]

    def load_checkpoints(run: Path) -> object:
        # Imported lazily, to keep torch out of the soak runs.
        from occasion.train.checkpoint import load_tensors

        return [load_tensors(path) for path in run.glob("*.safetensors")]

    def load_model(directory: Path) -> object:
        return [
            *map(Model(directory).read, Model(directory).manifest.files),
            Scorer(directory, "cpu"),
        ]

    return [
        Writer(
            "train",
            lambda output_path: build_command(*train_arguments, "--out", output_path),
            load_checkpoints,
            restarts=True,
        ),
        Writer(
            "export",
            lambda output_path: build_command(
                "export", "--precision", "fp32", "--out", output_path
            ),
            load_model,
        ),
        Writer(
            "index",
            lambda output_path: build_command("index", photos, "--out", output_path),
            lambda output_path: Catalog.load(scorer, output_path),
        ),
        Writer(
            "engine build",
            lambda output_path: build_command("export", "--target", "sm86", "--out", output_path),
            load_model,
        ),
    ]


def is_clean_failure(done: subprocess.CompletedProcess, expected_text: str = "") -> bool:
    last = done.stderr.strip().rpartition("\n")[2]
    return (
        done.returncode == 1
        and "Traceback" not in done.stderr
        and last.startswith("Error")
        and expected_text in last
    )


def run_confined(
    setup: str, arguments: Sequence[str], after: str = "true"
) -> subprocess.CompletedProcess:
    """Run `arguments` in new mount and network namespaces."""
    script = f"{setup} || exit 99; {shlex.join(arguments)}; code=$?; {after}; exit $code"
    return subprocess.run(["unshare", "-rmn", "bash", "-c", script], **_QUIET)


def interrupt_writes(writer: Writer, temporary_directory: Path, kills: int) -> Iterator[Row]:
    output_path, rng = temporary_directory / "out", random.Random(0)
    start = time.perf_counter()
    subprocess.run(writer.arguments(output_path), check=True, **_QUIET)
    seconds, readable_count = time.perf_counter() - start, 0

    def start_process() -> subprocess.Popen:
        return subprocess.Popen(writer.arguments(output_path), **_QUIET)

    def reset_output() -> None:
        if writer.restarts:
            shutil.rmtree(output_path, ignore_errors=True)

    for attempt in range(kills):
        reset_output()
        with start_process() as process:
            if attempt % 2:
                time.sleep(rng.uniform(0.3, 1) * seconds)
            else:  # A random delay rarely hits a write, so half of the kills wait for one.
                before = set(temporary_directory.rglob("*.partial"))
                while (
                    process.poll() is None and set(temporary_directory.rglob("*.partial")) <= before
                ):
                    time.sleep(0.0005)
            process.kill()
        readable_count += writer.is_readable(output_path)
    finished = subprocess.run(writer.arguments(output_path), **_QUIET).returncode == 0
    yield (
        f"{writer.name}, killed",
        readable_count == kills and finished,
        f"{readable_count} of {kills} times the last good files open; a rerun finishes",
    )

    reset_output()
    with start_process() as process:
        time.sleep(0.6 * seconds)
        process.send_signal(signal.SIGINT)
        stderr = process.communicate()[1]
    yield (
        f"{writer.name}, Ctrl-C",
        "Traceback" not in stderr and writer.is_readable(output_path),
        "no traceback; the files open",
    )

    reset_output()
    with start_process() as first, start_process() as second:
        results = [
            subprocess.CompletedProcess([], stderr=p.communicate()[1], returncode=p.returncode)
            for p in (first, second)
        ]
    done, refused = (
        sum(not result.returncode for result in results),
        sum(map(is_clean_failure, results)),
    )
    yield (
        f"{writer.name}, two at once",
        done > 0 and done + refused == 2 and writer.is_readable(output_path),
        f"{done} finished, {refused} refused; the files open",
    )

    # A tmpfs that holds the earlier output, with no space for a new one.
    (disk := temporary_directory / "disk").mkdir()
    earlier = "true" if writer.restarts else f"cp -r {output_path} {disk}"
    fill = f"head -c 99999 /dev/zero >{disk}/a; cat /dev/zero >{disk}/b 2>&-; rm {disk}/a"
    setup = f"mount -t tmpfs -o size=200m disk {disk} && {earlier} && {{ {fill}; }}"
    full = run_confined(
        setup, writer.arguments(disk / "out"), f"cp -r {disk}/out {temporary_directory}/kept"
    )
    yield (
        f"{writer.name}, full disk",
        any(
            is_clean_failure(full, expected_text)
            for expected_text in ("No space left", "disk is full")
        )
        and writer.is_readable(temporary_directory / "kept"),
        "one message; the files open",
    )


def interrupt_commands(data: Path, temporary_directory: Path) -> Iterator[Row]:
    video = inputs.write_video(
        inputs.load_people(data)[0], (1280, 720), 200, temporary_directory / "visit.mp4"
    )
    for name, stop in {
        "watch, Ctrl-C": lambda process: (
            process.send_signal(signal.SIGINT) or process.stdout.read()
        ),
        "watch, closed pipe": lambda process: process.stdout.close(),
    }.items():
        with subprocess.Popen(
            build_command("watch", video), **_QUIET | {"stdout": subprocess.PIPE}
        ) as process:
            process.stdout.readline()
            stop(process)
            yield name, process.stderr.read().strip() in ("", "Aborted!"), "no traceback"
    with run_server() as (_, process):
        process.stderr.readline()  # the backend
        time.sleep(1)
        process.send_signal(signal.SIGINT)
        yield "serve, Ctrl-C", process.communicate()[1].strip() in ("", "Aborted!"), "no traceback"


def run_on_restricted_hosts(temporary_directory: Path, catalog: Path) -> Iterator[Row]:
    score, search = (
        build_command("score", *EXAMPLES),
        build_command("search", "dress", "--catalog", catalog),
    )
    directories = Path(occasion.__file__).parent, sys.prefix, Path.home(), tempfile.gettempdir()
    locked = " && ".join(
        f"mount --bind -o ro {shlex.quote(str(f))} {shlex.quote(str(f))}" for f in directories
    )
    works = all(run_confined(locked, arguments).returncode == 0 for arguments in (score, search))
    yield "read-only install, home and temporary folder; no network", works, "score and search work"
    refused = run_confined(
        locked, build_command("index", EXAMPLES[0].parent, "--out", temporary_directory / "new")
    )
    yield "index into a read-only folder", is_clean_failure(refused, "Read-only"), "one message"
    core = ["taskset", "-c", str(min(os.sched_getaffinity(0)))]
    same = subprocess.check_output([*core, *score]) == subprocess.check_output(score)
    yield "one core", same, "the same result"


def run_on_invalid_files(temporary_directory: Path, catalog: Path) -> Iterator[Row]:
    damaged, newer = (
        shutil.copytree(BUNDLED, temporary_directory / name) for name in ("damaged", "newer")
    )
    os.truncate(damaged / "encoder.int8.onnx", 1000)
    (newer / "manifest.json").write_text('{"format": 99}')
    (temporary_directory / "cut").write_bytes(catalog.read_bytes()[:-1000])
    with closing(sqlite3.connect(shutil.copy(catalog, temporary_directory / "next"))) as database:
        database.execute("PRAGMA user_version = 99")
    Image.new("1", (30_000, 30_000)).save(temporary_directory / "900mp.png")
    Image.new("1", (9_000, 9_000)).save(temporary_directory / "81mp.png")
    for name, (expected_text, *arguments) in {
        "damaged model": ("is damaged", "score", *EXAMPLES, "--model", damaged),
        "newer model": ("newer release", "score", *EXAMPLES, "--model", newer),
        "damaged catalogue": (
            "is damaged",
            "search",
            "dress",
            "--catalog",
            temporary_directory / "cut",
        ),
        "newer catalogue": (
            "newer release",
            "search",
            "dress",
            "--catalog",
            temporary_directory / "next",
        ),
        "a photo of 81 MP": ("over the limit", "score", temporary_directory / "81mp.png"),
        "a photo of 900 MP": ("over the limit", "score", temporary_directory / "900mp.png"),
        "an outfit of 5,000 photos": ("at most 32", "score", *EXAMPLES * 1000),
        "a billion suggestions": ("1 to 100", "complete", "--catalog", catalog, "--top", 10**9),
    }.items():
        start = time.perf_counter()
        done = subprocess.run(
            ["prlimit", f"--data={2**29}", "--cpu=5", *build_command(*arguments)], **_QUIET
        )
        yield (
            f"{name}, capped at 512 MB and 5 s",
            is_clean_failure(done, expected_text),
            f"one message in {time.perf_counter() - start:.1f} s",
        )


def inject_faults(
    data: Path, temporary_directory: Path, kills: int, minutes: float, scores: int
) -> Iterator[Row]:
    scorer, catalog = Scorer(device="cpu"), temporary_directory / "catalog"
    Catalog.build(scorer, data / "mango").save(catalog)
    long_runs = {
        "score, in one process": (soak.run_score, data, scores),
        f"watch, {minutes:g} minutes": (soak.run_watch, data, minutes),
        f"serve, {minutes:g} minutes": (soak.run_serve, data, catalog, minutes),
    }
    # The soak runs execute concurrently, at a lower priority.
    with ProcessPoolExecutor(3, multiprocessing.get_context("spawn"), os.nice, (5,)) as executor:
        runs = {name: executor.submit(*call) for name, call in long_runs.items() if minutes}
        yield from run_on_invalid_files(temporary_directory, catalog)
        yield from run_on_restricted_hosts(temporary_directory, catalog)
        yield from interrupt_commands(data, temporary_directory)
        for writer in list_writers(data, temporary_directory, scorer):
            yield from interrupt_writes(
                writer, Path(tempfile.mkdtemp(dir=temporary_directory)), kills
            )
        yield from ((name, *run.result()) for name, run in runs.items())


@click.command()
@data_argument
@click.option("--kills", default=6, show_default=True, help="For each command.")
@click.option(
    "--minutes", default=30.0, show_default=True, help="Of watch and serve. 0 skips the long runs."
)
@click.option("--scores", default=100_000, show_default=True)
def main(data: Path, kills: int, minutes: float, scores: int) -> None:
    with tempfile.TemporaryDirectory() as temporary_directory:
        rows = inject_faults(data, Path(temporary_directory), kills, minutes, scores)
        print_table(
            "Faults",
            ["fault", "held", "what was checked"],
            ((name, "yes" if passed else "**NO**", details) for name, passed, details in rows),
        )


if __name__ == "__main__":
    main()
