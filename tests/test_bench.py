import time

import pytest
from conftest import parse_json_lines, run_cli

from occasion.bench.runner import time_interleaved


def test_bench_times_the_scorer_and_both_baselines():
    timings = parse_json_lines(run_cli("bench", "--rounds", 1, "--device", "cpu", "--json"))
    assert [timing["name"][:2] for timing in timings] == ["oc", "R:", "S:"]
    assert all(timing["p50_ms"] > 0 for timing in timings)


def test_functions_get_the_same_outfits_and_are_compared_by_median(outfit, monkeypatch):
    clock, calls = [0.0], {0.002: [], 0.06: []}

    def make_timed_function(seconds):
        def advance_clock(photos):
            clock[0] += seconds
            calls[seconds].append(photos)

        return advance_clock

    monkeypatch.setattr(time, "perf_counter", lambda: clock[0])
    _, baseline = time_interleaved(
        {"ours": make_timed_function(0.002), "theirs": make_timed_function(0.06)},
        outfit + outfit[:2],
        2,
        "",
    )
    assert (baseline.p50_ms, baseline.times_ours) == pytest.approx((60, 30))
    assert calls[0.002] == calls[0.06]
