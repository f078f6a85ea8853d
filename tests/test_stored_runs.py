"""Runs that a release wrote must open in every later one. Never change a stored run: add one for each new format."""

import json
import re
import shutil

import numpy as np
import pytest
from test_runs import ROOT, evaluations, weights

import tfrl
from tfrl import TfrlError
from tfrl.training.run_directory import FORMAT_VERSION
from tfrl.training.saved_agent import SavedAgent

STORED = sorted((ROOT / "tests/stored").glob("*.tar.xz"))


@pytest.fixture(params=STORED, ids=lambda path: path.name)
def run(request, tmp_path, monkeypatch):
    shutil.unpack_archive(request.param, tmp_path, filter="data")
    monkeypatch.chdir(tmp_path)  # A run's dataset is stored beside it.
    return tmp_path / "run"


def test_the_present_format_has_stored_runs():
    assert any(path.name.startswith(f"format{FORMAT_VERSION}-") for path in STORED)


def test_it_scores_as_it_did_and_trains_on_from_its_weights(run, capfd):
    rows, before = evaluations(run), weights(run)
    steps, score = rows[-1]
    assert tfrl.evaluate(run, episodes=2)["return_mean"] == pytest.approx(score, abs=1e-3)
    assert tfrl.report(run.parent)["finished"] == 1
    SavedAgent(run)

    # The export is written anew from the checkpoint, so this score is that of today's code with the old weights.
    shutil.rmtree(run / "policy")
    tfrl.train(run / "operative.gin", root_dir=run)
    assert tfrl.evaluate(run, episodes=2)["return_mean"] == pytest.approx(score, abs=1e-3)

    tfrl.train(run / "operative.gin", root_dir=run, env_steps=steps + 16)
    assert "cannot be loaded" not in capfd.readouterr().err
    assert evaluations(run)[:-1] == rows
    after = weights(run)
    kernels = [name for name in before if np.ndim(before[name]) > 1 and not re.search("means|squares|covariance", name)]
    moved = [np.abs(np.subtract(after[name], before[name])).max() for name in kernels]
    assert 0 < max(moved) < 0.1


def test_a_later_format_is_refused(tmp_path):
    (tmp_path / "run.json").write_text(json.dumps({"tfrl_format": FORMAT_VERSION + 1}))
    with pytest.raises(TfrlError, match="Upgrade tfrl"):
        tfrl.evaluate(tmp_path)
