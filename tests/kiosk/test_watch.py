import json
import runpy
import sys
from types import SimpleNamespace

import cv2
import numpy as np
import pytest
from conftest import ROOT, compose_frame, run_cli, write_video

from occasion.data.photo_sets import read_photo_set
from occasion.kiosk import visits, watching


def watch_frames(scorer, frames, directory, codec="MJPG", **options):
    """The visit's number and the result, for each frame of a video at ten a second."""
    return list(visits(scorer, write_video(directory / "video.avi", frames, 10, codec), **options))


def test_watch_holds_its_result_and_detects_absence(scorer, people, tmp_path):
    swaying = [compose_frame((people[0], 500 + abs(step % 12 - 6))) for step in range(24)]
    frames = swaying + swaying[-1:] * 10 + [compose_frame()] * 10
    results = [result for _, result in watch_frames(scorer, frames, tmp_path, occasion="work")]
    assert len({(result.answer, result.score) for result in results[10:34]}) == 1
    assert results[0].suitability is not None and results[-5] is None


def test_an_absence_and_a_new_person_each_start_a_visit(scorer, people, tmp_path):
    first, second = (compose_frame((person, 500)) for person in people[:2])
    frames = [first] * 12 + [compose_frame()] * 20 + [first] * 5 + [second] * 14
    observed = watch_frames(scorer, frames, tmp_path)
    assert [observed[index][0] for index in (11, 25, 36, 42, 50)] == [1, None, 2, 3, 3]
    alone = watch_frames(scorer, [second] * 12, tmp_path)[-1][1]
    assert observed[-1][1].suits == pytest.approx(alone.suits, abs=0.1)


def test_a_frozen_source_gives_no_result_and_its_visit_resumes(scorer, people, monkeypatch):
    frame = compose_frame((people[0], 500))
    frames = [(frame, step / 5) for step in range(6)] + [(None, 2), (None, 3), (frame, 3.6)]
    monkeypatch.setattr(watching, "read_frames", lambda source: (each for each in frames))
    *_, before, frozen, _, after = visits(scorer, 0)
    assert frozen == (None, None) and before[0] == after[0] == 1
    assert after[1].suits == before[1].suits


@pytest.fixture(scope="module")
def play_scenario(scorer, real_data):
    """The failed checks of one video of `benchmarks/mirror.py`."""
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(ROOT / "benchmarks")
        benchmark = SimpleNamespace(**runpy.run_path(str(ROOT / "benchmarks" / "mirror.py")))
    cast = benchmark.Cast(real_data, "valid")

    def list_failed_checks(scenario, index):
        video = benchmark.create_video(cast, scenario, index)
        checks = benchmark.check_video(scenario, video, benchmark.play_video(scorer, video))
        return [name for name, has_passed in checks.items() if not has_passed]

    return list_failed_checks


@pytest.mark.parametrize(
    ("scenario", "index"),
    [
        ("changeover without a gap", 5),  # similar dark clothes, between two frames
        ("changeover without a gap", 8),  # The whole frame alone looks upside down.
        ("jacket", 0),
        ("top", 1),
        ("companion", 0),
        ("screen", 0),
    ],
)
def test_composed_fittings_pass_the_benchmarks_checks(play_scenario, scenario, index):
    assert play_scenario(scenario, index) == []


def test_gym_kit_suits_sport_and_street_clothes_do_not(scorer, real_data, people):
    photos = [
        p for p in read_photo_set(real_data / "people", "train") if p.outfit.occasion == "sport"
    ]
    assert np.median([scorer.score_worn(photo.path).suits["sport"] for photo in photos]) > 0.5
    assert np.median([scorer.score_worn(person).suits["sport"] for person in people]) < 0.1


def test_rotation_is_applied_and_an_inverted_camera_is_detected(scorer, people, tmp_path):
    frame = compose_frame((cv2.resize(people[0], None, fx=1.5, fy=1.5), 420))
    lossless = "HFYU"  # A lossy video would hold other pixels for each way up.
    upright = watch_frames(scorer, [frame] * 10, tmp_path, lossless)[-1][1]
    rotated = watch_frames(scorer, [np.rot90(frame).copy()] * 10, tmp_path, lossless, rotate=90)[
        -1
    ][1]
    inverted = watch_frames(scorer, [np.rot90(frame, 2).copy()] * 25, tmp_path, lossless)[-1][1]
    assert rotated.suits == pytest.approx(upright.suits, abs=0.1) == inverted.suits
    assert inverted.notes[0].code == "upside-down"


def test_watch_prints_a_line_a_frame_and_names_bad_sources(tmp_path):
    video = write_video(tmp_path / "empty.avi", [compose_frame()] * 2)
    assert json.loads(run_cli("watch", video).stdout.splitlines()[1]) == {
        "frame": 1,
        "person": False,
    }
    (tmp_path / "notes.mp4").write_text("no video")
    assert "not a video" in run_cli("watch", tmp_path / "notes.mp4", code=1).stderr
    assert "does not exist" in run_cli("watch", tmp_path / "absent.mp4", code=1).stderr


def test_the_mirror_example_draws_every_frame(tmp_path, monkeypatch):
    shown = []
    monkeypatch.setattr(cv2, "imshow", lambda title, frame: shown.append(frame))
    monkeypatch.setattr(cv2, "waitKey", lambda delay: -1)
    monkeypatch.setattr(
        sys, "argv", ["mirror.py", str(write_video(tmp_path / "v.avi", [compose_frame()] * 3))]
    )
    runpy.run_path(str(ROOT / "examples" / "mirror.py"))
    assert len(shown) == 3 and shown[0][:50].max() == 255
