import base64
import csv
import html
import re
import shutil
from xml.etree import ElementTree

import numpy as np
import pytest
from rliable import library, metrics

import tfrl
from tfrl import TfrlError
from tfrl.experiments.study import Study
from tfrl.reports import statistics
from tfrl.training.run_directory import RunDirectory


def make_run(root, method, env, seed, returns, settings=None, budget=100_000):
    """Evaluations come every 50,000 steps."""
    directory = RunDirectory(root)
    root.mkdir(parents=True)
    directory.write_record(
        {"config": method, "env": env, "seed": seed, "env_steps": budget, "settings": settings or {}}, ""
    )
    rest = {"return_std": 0, "episodes": 10, "wall_s": 1}
    directory.write_evaluations([{"env_steps": 50_000 * i, "return_mean": x, **rest} for i, x in enumerate(returns, 1)])


def table(root, name):
    with (root / "report" / name).open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def test_intervals_are_rliables():
    random = np.random.default_rng(0)
    x, y, thresholds = random.random((5, 4)), random.random((3, 4)).round(1), np.array([0.2, 0.6])
    x[0] = y[0]  # Ties count half.

    def every_statistic(scores):
        aggregates = metrics.aggregate_iqm(scores), metrics.aggregate_median(scores), metrics.aggregate_mean(scores)
        return np.array([*aggregates, *library.score_distributions(scores, thresholds)])

    np.random.seed(0)
    values, bounds = library.get_interval_estimates({"x": x}, every_statistic, reps=statistics.RESAMPLES)
    ours = np.column_stack([*statistics.aggregates(x).values(), statistics.profile(x, thresholds)])
    np.testing.assert_allclose(ours, [values["x"], *bounds["x"]])
    values, bounds = library.get_interval_estimates({"x,y": (x, y)}, metrics.probability_of_improvement, reps=500)
    np.testing.assert_allclose(statistics.improvement(x, y), [values["x,y"], *bounds["x,y"][:, 0]], atol=0.03)


def test_only_finished_runs_count_and_each_by_its_last_evaluation(tmp_path):
    Study(tmp_path).save(
        {
            "a/failed": {
                "config": "a",
                "env": "dmc:finger-spin",
                "seed": 5,
                "env_steps": 100_000,
                "error": "It broke.",
            },
            "a/later": {"config": "a", "env": "dmc:finger-spin", "seed": 6, "env_steps": 100_000},
        }
    )
    for seed, last in enumerate([100, 200, 400, 900]):
        make_run(tmp_path / f"a/{seed}", "a", "dmc:finger-spin", seed, [1000, last])
    make_run(tmp_path / "a/going", "a", "dmc:finger-spin", 7, [1000])
    make_run(tmp_path / "a/damaged", "a", "dmc:finger-spin", 8, [1000, "nan"])
    shutil.copytree(tmp_path / "a/3", tmp_path / "a/copy")
    make_run(tmp_path / "b", "b", "dmc:finger-spin", 1, [0, 300])

    result = tfrl.report(tmp_path)
    counts = {"runs": 10, "finished": 5, "unfinished": 1, "failed": 1, "not_started": 1, "damaged": 1, "repeated": 1}
    assert result == {"page": str(tmp_path / "report/index.html"), **counts}
    found = {(row["method"], row["statistic"]): row for row in table(tmp_path, "aggregates.csv")}
    assert [float(found["a", name]["value"]) for name in ("IQM", "Mean")] == pytest.approx([0.3, 0.4])
    assert found["b", "IQM"]["low"] == ""
    assert float(table(tmp_path, "improvement.csv")[0]["probability"]) == 0.5
    page = (tmp_path / "report/index.html").read_text()
    for shown in ("400 ± 356 <small>(4 of 9)", "It broke.", "901 ± 104", "arXiv 2004.13649"):
        assert shown in page
    assert "856" not in page.partition("Published")[2]  # RAD's own figure is unconfirmed.
    assert "938 ± 103" not in page  # DrQ's, at another budget.
    assert all(link.startswith(("data:", "#")) for link in re.findall(r'(?:src|href)="([^"]*)', page))


def test_settings_tell_methods_apart_and_tasks_are_pooled_evenly(tmp_path):
    for rate, games in (
        ("1", {"Pong": [-20.7, 14.6, 14.6], "boxing": [12.1, 12.1], "alien": [0]}),
        ("2", {"pong": [0], "boxing": [0]}),
    ):
        for game, scores in games.items():
            for seed, score in enumerate(scores):
                make_run(
                    tmp_path / f"{rate}{game}{seed}",
                    "spr",
                    f"atari:{game}",
                    seed,
                    [0, score],
                    {"Learning.rate": rate, "Run.seed": str(seed)},
                )
    tfrl.report(tmp_path)
    best = table(tmp_path, "aggregates.csv")[2]
    assert (best["method"], best["seeds"], best["tasks"], float(best["value"])) == (
        "spr, Learning.rate=1",
        "2",
        "2",
        pytest.approx(0.75),
    )
    assert [row["run"] for row in table(tmp_path, "runs.csv") if "Not in the pooled" in row["note"]] == ["1Pong2"]
    assert "no finished run on atari:alien" in (tmp_path / "report/index.html").read_text()


def test_names_stay_text(tmp_path):
    names = ["=cmd|' /C calc'!A0", '<script>alert("é")</script>', "_$x^$ {{ 7*7 }}"]
    for i, name in enumerate(names):
        make_run(tmp_path / f"@{i}", name, "py:<b>:f", 1, [0, i])
    tfrl.report(tmp_path)
    page = (tmp_path / "report/index.html").read_text(encoding="utf-8")
    assert "<script" not in page
    assert "<b>" not in page
    curves = base64.b64decode(re.findall(r"base64,([^\"]*)", page)[-1])
    for name in names:
        assert name in html.unescape(page)
        assert name in ElementTree.fromstring(curves).itertext()
    assert {(row["run"], row["method"]) for row in table(tmp_path, "runs.csv")} == {
        ("'@0", "'" + names[0]),
        ("'@1", names[1]),
        ("'@2", names[2]),
    }


def test_a_report_replaces_only_a_report(tmp_path):
    with pytest.raises(TfrlError, match="no run or sweep"):
        tfrl.report(tmp_path)
    make_run(tmp_path / "run", "a", "gym:Pendulum-v1", 1, [-900])
    tfrl.report(tmp_path)
    assert tfrl.report(tmp_path)["unfinished"] == 1
    (tmp_path / "report/index.html").write_text("Mine")
    with pytest.raises(TfrlError, match="something other than a report"):
        tfrl.report(tmp_path)
