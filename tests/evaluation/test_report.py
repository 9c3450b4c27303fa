import re
import shutil

from conftest import parse_json_lines, run_cli


def test_evaluate_writes_a_self_contained_report_with_intervals(shop, tmp_path):
    shutil.copytree(shop, tmp_path / "<b>shop")
    (metrics,) = parse_json_lines(
        run_cli(
            "evaluate", tmp_path / "<b>shop", "--split", "valid", "--json", "--report", tmp_path
        )
    )
    assert metrics["occasion_auc"] > 0.7 and metrics["category_accuracy"] > 0.8
    page = (tmp_path / "index.html").read_text()
    assert page.count('src="') == page.count('src="data:') > 10
    assert "&lt;b&gt;shop" in page and "Confusion" in page
    assert re.search(r"occasion auc<td>[\d.]+<td>[\d.]+ to [\d.]+", page)
    assert "no test outfits" in run_cli("evaluate", shop, code=1).stderr


def test_a_report_replaces_only_a_report(shop, tmp_path):
    command = ["evaluate", shop, "--split", "valid", "--report", tmp_path]
    (tmp_path / "index.html").write_text("my shop")
    assert "is left as it is" in run_cli(*command, code=1).stderr
    assert (tmp_path / "index.html").read_text() == "my shop"
    (tmp_path / "index.html").unlink()
    run_cli(*command)
    run_cli(*command)
