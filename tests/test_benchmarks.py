"""The benchmarks still run, and what they report follows from what they measured."""

import subprocess
import sys
from types import SimpleNamespace
from xml.etree import ElementTree

import pytest

from benchmarks import report
from benchmarks.contenders import Contender
from benchmarks.drills import RATE, lateness
from benchmarks.process import ROOT, Failed, spawn
from benchmarks.results import Results, Series, Target
from benchmarks.workloads.tenants import LOGGED_RATE
from tests.support.waiting import wait_until


def test_a_quick_run_is_merged_into_the_results_and_written_into_the_page(tmp_path):
    out, page = tmp_path / "results.json", tmp_path / "performance.md"
    earlier = {"sqlite": {"huey": Series("earlier", {RATE: [1.0]})}}
    Results(quick=True, workloads={"burst": earlier}).save(out)
    options = ["--store", "sqlite", "--only", "tickonce", "--quick", "--out", out]
    subprocess.run([sys.executable, "-m", "benchmarks", "burst", *options], cwd=ROOT, check=True)

    results = Results.load(out)
    measured = results.workloads["burst"]["sqlite"]
    assert {name: len(series.samples[RATE]) for name, series in measured.items()} == {
        "huey": 1,
        "tickonce": 1,
        "tickonce, defaults": 1,
    }

    results.runs["earlier"] = results.runs[measured["tickonce"].run]
    results.save(out)
    page.write_text(f"above\n{report.START}\nstale\n{report.END}\nbelow\n")
    report.main([str(out), "--page", str(page)])
    text = page.read_text()
    assert text.startswith("above\n") and text.endswith("below\n") and "stale" not in text
    assert "x huey)" in text
    assert "met (across two runs)" in out.with_suffix(".md").read_text()
    assert "tickonce, defaults" in ElementTree.parse(tmp_path / report.CHART).getroot().itertext()


def test_handlers_in_other_processes_are_measured(tmp_path):
    out = tmp_path / "results.json"
    options = ["--store", "sqlite", "--only", "tickonce", "--quick", "--out", out]
    subprocess.run([sys.executable, "-m", "benchmarks", "processes", "tenants", *options], cwd=ROOT, check=True)

    measured = {name: table["sqlite"]["tickonce"].samples for name, table in Results.load(out).workloads.items()}
    assert RATE in measured["processes"] and LOGGED_RATE in measured["tenants"]


def test_limits_and_steps_are_measured(tmp_path):
    out, names = tmp_path / "results.json", ["running", "waiting", "steps"]
    options = ["--store", "sqlite", "--only", "tickonce", "--quick", "--out", out]
    subprocess.run([sys.executable, "-m", "benchmarks", *names, *options], cwd=ROOT, check=True)

    measured = {name: table["sqlite"]["tickonce"].samples for name, table in Results.load(out).workloads.items()}
    assert list(measured) == names and measured["running"]["most at once"] <= [5]


def test_the_dashboard_moves_and_recovery_are_measured(tmp_path):
    out, names = tmp_path / "results.json", ["dashboard", "moves", "recovery"]
    options = ["--store", "sqlite", "--only", "tickonce", "--quick", "--out", out]
    subprocess.run([sys.executable, "-m", "benchmarks", *names, *options], cwd=ROOT, check=True)

    measured = {name: table["sqlite"]["tickonce"].samples for name, table in Results.load(out).workloads.items()}
    assert list(measured) == names and measured["moves"]["file MB"] > [1]


def test_a_contenders_descendants_are_counted_and_end_with_it(tmp_path):
    with spawn(Contender("tickonce", "sqlite"), f"sqlite:///{tmp_path / 'bench.db'}") as (worker,):
        [helper] = worker.descendants
        own = helper.parent()
        wait_until(lambda: worker.megabytes > own.memory_info().rss / 1e6 + 1, "the helper's memory to count")
    wait_until(lambda: not helper.is_running() or helper.status() == "zombie", "the helper to end")


@pytest.mark.parametrize(
    "starts",
    [[("a", 1)], [("a", 1), ("a", 1), ("b", 1)], [("a", 1), ("b", 0.9)]],
    ids=["missed", "doubled", "early"],
)
def test_a_wrong_run_gives_no_figure(starts):
    worker = SimpleNamespace(call=lambda method: starts, failure=Failed)
    with pytest.raises(Failed):
        lateness([worker], {"a": 1, "b": 1})


@pytest.mark.parametrize(
    ("target", "outcome"),
    [
        (Target("redis", RATE, 3, ["slow", "fast"]), "met"),
        (Target("redis", RATE, 4, ["slow", "fast"]), "MISSED"),
        (Target("redis", "p50 ms", 0.5, ["slow", "fast"]), "met"),
        (Target("redis", "p50 ms", 0.4, ["slow", "fast"]), "MISSED"),
        (Target("redis", RATE, 1, ["slow", "absent"]), "not measured"),
        (Target("redis", "missed", 0, ["fast"], their_figure="p50 ms"), "met"),
        (Target("redis", "missed", 0, every_round=True), "MISSED"),
    ],
)
def test_a_target_is_judged_against_the_best_peer(target, outcome):
    samples = {
        "tickonce": {RATE: [1, 30, 90], "p50 ms": [1], "missed": [0, 0, 1]},
        "slow": {RATE: [1], "p50 ms": [100]},
        "fast": {RATE: [10], "p50 ms": [2]},
    }
    assert target.judge({"redis": {name: Series("", each) for name, each in samples.items()}}).outcome == outcome
