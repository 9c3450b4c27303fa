"""Runs the commands and code in the manual."""

import os
import re
import shlex
import shutil

from conftest import ROOT, run_cli, run_python


def read_code_blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)


def test_the_training_guide_goes_from_photos_to_a_deployed_model(shop, tmp_path, monkeypatch):
    shutil.copytree(shop, tmp_path / "shop")
    monkeypatch.chdir(tmp_path)
    for line in read_code_blocks("docs/training.md", "sh")[0].splitlines():
        program, *arguments = shlex.split(line, comments=True)
        if program == "occasion":
            overrides = [
                "--set=steps=60",
                "--set=batch=16",
                "--set=taste_steps=10",
                "--set=moved_views=1",
            ] * (arguments[0] == "train")
            output = run_cli(*arguments, *overrides).stdout
    assert re.search(r"suits work .*%", output) and "navy trousers" in output


def test_the_python_in_the_manual_runs(womenswear_feed, tmp_path):
    shutil.copytree(womenswear_feed.parent, tmp_path / "shop")
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    code = "\n".join(
        read_code_blocks("README.md", "python")
        + read_code_blocks("docs/embedding.md", "python")[:2]
    )
    assert "work" in run_python("-c", code, cwd=tmp_path)


def test_relative_links_in_the_docs_resolve():
    for page in (ROOT / "README.md", *ROOT.glob("docs/*.md")):
        for target in re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text()):
            assert (page.parent / target).exists(), f"{page.name}: {target}"


def test_a_wheel_scores_outside_the_checkout(outfit, tmp_path):
    source = shutil.copytree(
        ROOT, tmp_path / "source", ignore=shutil.ignore_patterns(".*", "build", "runs")
    )
    run_python(
        "-m", "pip", "install", "--quiet", "--no-deps", "--target", tmp_path / "site", source
    )
    code = "import occasion, sys; print(occasion.__file__); import occasion.__main__"
    output = run_python(
        "-c",
        code,
        "score",
        *outfit,
        cwd=tmp_path,
        env=os.environ | {"PYTHONPATH": str(tmp_path / "site")},
    )
    assert output.startswith(str(tmp_path / "site")) and "best for work" in output
    assert (tmp_path / "site/occasion/kiosk/page/app.js").exists()
    assert (tmp_path / "site/occasion/evaluation/report.html").exists()
