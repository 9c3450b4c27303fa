import os
import re
import shutil
import subprocess
import sys

import pytest
from conftest import ROOT, parse_json_lines, run_cli
from PIL import Image


def test_score_shows_a_verdict_and_bars(scorer, outfit):
    process = run_cli("score", *outfit, "--for", "work", "--explain")
    result = scorer.score(outfit, "work")
    assert process.stdout.startswith(result.answer) and "pulls toward" in process.stdout
    for label, fraction in (
        (result.verdict, result.compatibility),
        ("suits work", result.suitability),
    ):
        assert re.search(rf"{label} +━\S* +{fraction:.0%}", process.stdout)
    assert process.stderr == ""


def test_score_ranks_directories_best_first(shop, outfit, tmp_path):
    for name, photos in (("beach", shop.glob("images/pink-[st][h-][os]*")), ("office", outfit)):
        (tmp_path / name).mkdir()
        for photo in photos:
            shutil.copy(photo, tmp_path / name)
    ranked = parse_json_lines(run_cli("score", tmp_path / "*", "--for", "work", "--json"))
    assert [os.path.basename(entry["outfit"]) for entry in ranked] == ["office", "beach"]
    assert "works" in run_cli("score", tmp_path / "*").stdout
    assert "is a folder" in run_cli("score", tmp_path / "beach", outfit[0], code=1).stderr


def test_file_names_are_escaped_in_output(outfit, tmp_path):
    names = ["[red]é :smile: 服.png", "\x1b[2Jx.jpg", os.fsdecode(b"\xff.jpg")]
    paths = [
        shutil.copy(photo, tmp_path / name) for photo, name in zip(outfit, names, strict=False)
    ]
    output = "".join(run_cli("score", *paths).stdout.split())
    assert "[red]é:smile:服.png" in output and "\x1b" not in output
    assert [
        item["source"] for item in parse_json_lines(run_cli("score", *paths, "--json"))[0]["items"]
    ] == list(map(str, paths))
    assert "\x1b" not in run_cli("score", "\x1bgone.jpg", code=1).stderr


def test_fill_lists_every_choice(shop, outfit):
    ranking = parse_json_lines(
        run_cli("fill", *outfit[2:], "--choices", shop / "images/*-bag.jpg", "--json")
    )
    assert sorted(choice["index"] for choice in ranking) == list(range(6))
    assert "bag.jpg" in "".join(run_cli("fill", *outfit[2:], "--choices", outfit[0]).stdout.split())


def test_score_prints_no_error_on_a_closed_pipe(outfit):
    command = [sys.executable, "-m", "occasion", "score", "--json", *outfit]
    process = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE)
    process.stdout.close()
    assert process.stderr.read() == b""
    process.wait()


def test_doctor_runs_the_self_check():
    findings = {
        finding["subject"]: finding for finding in parse_json_lines(run_cli("doctor", "--json"))
    }
    assert findings["device cpu"]["detail"].endswith("self-check passed")
    assert findings["model large"]["detail"].endswith("Run: occasion export large")
    assert "not a model folder" in run_cli("doctor", "--model", "absent", code=1).stdout


@pytest.mark.parametrize("options", [[], ["--explain"]])
def test_an_outfit_without_a_garment_is_named_and_the_rest_are_ranked(options, outfit, tmp_path):
    for name in ("first", "second", "wall", "@eaDir"):
        (tmp_path / name).mkdir()
    for index, photo in enumerate(outfit):
        shutil.copy(photo, tmp_path / ("first", "second")[index % 2])
    Image.new("RGB", (99, 99), "white").save(tmp_path / "wall/wall.png")
    process = run_cli("score", tmp_path / "*", "--json", *options)
    assert (
        len(parse_json_lines(process)) == 2
        and process.stderr.count("Not ranked") == 1
        and "wall" in process.stderr
    )
    (tmp_path / "wall/wall.png").write_text("damaged")
    assert len(parse_json_lines(run_cli("score", tmp_path / "*", "--json", *options, code=3))) == 2


@pytest.mark.parametrize(
    "module, content, subject, package",
    [
        ("onnxruntime", "", "ONNX Runtime", "onnxruntime"),
        ("onnxruntime", "import os; os.abort()", "ONNX Runtime", "onnxruntime"),
        ("cv2", "", "OpenCV", "opencv-python"),
        ("cv2", "raise ImportError('libGL.so.1: cannot open shared object')", "OpenCV", "headless"),
        ("numpy", "raise ValueError", "libraries", "numpy"),
    ],
)
def test_doctor_reports_a_broken_library_with_its_repair_command(
    module, content, subject, package, tmp_path, monkeypatch
):
    (tmp_path / f"{module}.py").write_text(content)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    command = [sys.executable, "-m", "occasion", "doctor", "--json"]
    process = subprocess.run(command, capture_output=True, text=True, cwd=ROOT)
    findings = {finding["subject"]: finding for finding in parse_json_lines(process)}
    assert "Traceback" not in process.stderr and "device auto" in findings
    assert not findings[subject]["ok"]
    assert package in findings[subject]["detail"].partition("pip install")[2]
