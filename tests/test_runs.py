"""The command line and the run directory, as users meet them."""

import csv
import json
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from toys import TINY, TINY_PIXELS, Robot

import tfrl
from tfrl import TfrlError, device
from tfrl.envs.environment import Environment, EnvironmentConfig
from tfrl.training import console, export
from tfrl.training.run_directory import RunDirectory

ROOT = Path(__file__).parents[1]
# The replay wraps around, and checkpoints fall inside episodes.
BINDINGS = [*TINY, "Run.eval_every = 75", "Replay.capacity = 60", "Learning.n_step = 2", "Environment.frame_stack = 2"]


def train(root, env="py:toys:Faulty", env_steps=200, more=()):
    return tfrl.train("sac.gin", env=env, env_steps=env_steps, root_dir=root, gin_bindings=[*BINDINGS, *more])


def run_python(*arguments, **variables):
    variables = {**os.environ, "PYTHONPATH": str(ROOT / "tests"), **variables}
    return subprocess.run([sys.executable, *map(str, arguments)], env=variables, capture_output=True, text=True)


def train_flags(root):
    bindings = [f"--gin_bindings={binding}" for binding in BINDINGS]
    return ["--gin_file=sac.gin", "--env=py:toys:Faulty", "--env_steps=200", f"--root_dir={root}", *bindings]


def newest_checkpoint(root):
    return max(path for path in (root / "checkpoints").iterdir() if path.name.isdigit())


def weights(root):
    reader = tf.train.load_checkpoint(str(newest_checkpoint(root) / "variables"))
    return {
        name: np.asarray(reader.get_tensor(name)).tolist() for name in reader.get_variable_to_shape_map() if "/" in name
    }


def evaluations(root):
    with (root / "eval.csv").open() as file:
        return [(int(row["env_steps"]), float(row["return_mean"])) for row in csv.DictReader(file)]


@pytest.fixture(scope="module")
def unbroken(tmp_path_factory):
    root = tmp_path_factory.mktemp("unbroken")
    train(root)
    return root


@pytest.mark.parametrize(("name", "status"), [("SIGINT", 130), ("SIGTERM", 143), ("SIGKILL", -9)])
def test_a_stopped_run_resumes_to_the_same_weights(tmp_path, unbroken, name, status):
    stopped = run_python(ROOT / "launch/train.py", *train_flags(tmp_path), FAULT=f"{name} 133")
    assert stopped.returncode == status
    assert "Traceback" not in stopped.stderr
    assert int(newest_checkpoint(tmp_path).name) == (75 if name == "SIGKILL" else 133)
    train(tmp_path)
    assert weights(tmp_path) == weights(unbroken)
    assert evaluations(tmp_path) == evaluations(unbroken)


@pytest.mark.parametrize("doomed", ["000000000150.partial", "policy.partial/saved_model.pb", "eval.csv.partial"])
def test_a_kill_in_the_middle_of_a_save_loses_nothing(tmp_path, unbroken, doomed):
    script = f"""
import os, sys
from tfrl.cli import main
def hook(event, arguments):
    if event == "open" and str(arguments[0]).endswith({doomed!r}):
        if os.path.exists({str(tmp_path / "eval.csv")!r}):
            os.kill(os.getpid(), 9)
sys.addaudithook(hook)
main(sys.argv[1:])
"""
    assert run_python("-c", script, "train", *train_flags(tmp_path)).returncode == -signal.SIGKILL
    assert tfrl.evaluate(tmp_path, episodes=4)["return_mean"] in [pytest.approx(r) for _, r in evaluations(unbroken)]
    train(tmp_path)
    assert weights(tmp_path) == weights(unbroken)
    assert evaluations(tmp_path) == evaluations(unbroken)
    assert not list(tmp_path.rglob("*.partial"))


def test_a_damaged_checkpoint_gives_way_to_the_one_before(tmp_path, unbroken):
    root = shutil.copytree(unbroken, tmp_path / "run")
    next(newest_checkpoint(root).glob("*.data-*")).write_bytes(b"broken")
    train(root)
    assert weights(root) == weights(unbroken)


def test_a_larger_budget_extends_the_run(tmp_path, unbroken):
    root = tmp_path / "essai [é] *"
    train(root, env_steps=24)
    train(root)
    root = root.rename(tmp_path / "plain")
    assert weights(root) == weights(unbroken)
    assert [steps for steps, _ in evaluations(root)] == [24, 75, 150, 200]


def test_an_episode_that_cannot_be_repeated_is_cut_off(tmp_path):
    train(tmp_path, "py:toys:Unrepeatable", 64)
    train(tmp_path, "py:toys:Unrepeatable", 65)
    assert json.loads((newest_checkpoint(tmp_path) / "state.json").read_text())["collector"]["age"] == 1


def test_another_seed_gives_other_weights(tmp_path, unbroken):
    train(tmp_path, more=["Run.seed = 2"])
    assert weights(tmp_path) != weights(unbroken)


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        ("nan", "reward nan"),
        ("huge", "critic/loss is not finite"),
        ("inf", "non-finite observation"),
        ("shape", r"should be float32 \[1\], and is float64 \[3\]"),
    ],
)
def test_a_fault_stops_the_run_and_the_last_checkpoint_stays_good(tmp_path, unbroken, monkeypatch, fault, cause):
    monkeypatch.setenv("FAULT", f"{fault} 110")
    with pytest.raises(TfrlError, match=cause):
        train(tmp_path)
    monkeypatch.delenv("FAULT")
    train(tmp_path)
    assert weights(tmp_path) == weights(unbroken)


@pytest.mark.parametrize(
    ("change", "cause"),
    [({"more": ["Learning.tau = 0.5"]}, "Learning.tau: 0.005 -> 0.5"), ({"env_steps": 100}, "200 -> 100")],
)
def test_other_settings_are_refused_with_the_difference(unbroken, change, cause):
    with pytest.raises(TfrlError, match=cause):
        train(unbroken, **change)


def test_a_foreign_or_busy_directory_is_left_alone(tmp_path, unbroken):
    (tmp_path / "thesis.tex").write_text("precious")
    refused = run_python(ROOT / "launch/train.py", *train_flags(tmp_path))
    assert (refused.returncode, len(refused.stderr.splitlines())) == (1, 1)
    assert os.listdir(tmp_path) == ["thesis.tex"]
    with RunDirectory(unbroken).locked(), pytest.raises(TfrlError, match="Another process"):
        train(unbroken)


def test_the_operative_config_repeats_the_run(tmp_path, unbroken):
    tfrl.train(unbroken / "operative.gin", root_dir=tmp_path)
    assert weights(tmp_path) == weights(unbroken)


def test_the_forecast_comes_once_and_leaves_out_the_step_that_compiles(monkeypatch, capsys):
    forecast = console.Forecast(3650)
    for step in range(1, 10):  # After a slow start, ten simulator steps take 20 s.
        monkeypatch.setattr(console.time, "monotonic", lambda now=500 + 20 * step: now)
        forecast.reach(10 * step)
    assert capsys.readouterr().err == "This run will take about 2.0 hours more, plus its evaluations.\n"


def test_a_pixel_run_from_end_to_end(tmp_path):
    root, gif = tmp_path / "mon essai [é]", tmp_path / "out.gif"
    flags = ["--gin_file=drq.gin", "--env=dmc:cartpole-swingup", "--env_steps=3000", f"--root_dir={root}"]
    bindings = [*TINY_PIXELS[:-1], "Run.eval_episodes = 1", "Environment.action_repeat = 50"]
    trained = run_python(ROOT / "launch/train.py", *flags, *(f"--gin_bindings={binding}" for binding in bindings))
    assert trained.returncode == 0, trained.stderr
    words = [line.split()[0] for line in trained.stderr.splitlines()[:5]]
    assert words == ["Run", "Task", "Learner", "Renderer", "Replay"]
    if not tf.config.list_physical_devices("GPU"):
        assert "will take about 1 min" in trained.stderr
        assert "drq_small.gin" in trained.stderr
    assert (root / "eval.csv").read_text().startswith("env_steps,return_mean,return_std,episodes,wall_s\n3000,")

    events = shutil.copytree(root / "tensorboard", tmp_path / "events")
    tags = EventAccumulator(str(events)).Reload().Tags()
    assert {"train/return", "eval/return_mean", "critic/loss", "system/memory_mb"} <= set(tags["scalars"])
    assert {"eval/video", "views/observation", "config"} <= {*tags["images"], *tags["tensors"]}

    scored = run_python(ROOT / "launch/evaluate.py", f"--root_dir={root}", "--episodes=1", f"--video={gif}")
    assert scored.returncode == 0, scored.stderr
    assert json.loads(scored.stdout)["return_mean"] == pytest.approx(evaluations(root)[-1][1], rel=1e-4)
    assert Image.open(gif).n_frames > 5
    with pytest.raises(TfrlError, match="Choose another --env"):
        tfrl.evaluate(root, env="dmc:finger-spin")


def test_the_export_holds_all_preprocessing_and_needs_only_tensorflow_or_tflite(tmp_path):
    tfrl.train("rad.gin", env=Robot, env_steps=100, root_dir=tmp_path, gin_bindings=[*TINY_PIXELS, "Crop.size = 12"])
    env = Environment("py:toys:Robot", EnvironmentConfig(**RunDirectory(tmp_path).record()["environment"]))
    env.reset(0)
    expected = export.actor(export.load(tmp_path / "policy"), env)({n: x[None] for n, x in env.entries.items()})[0]
    np.savez(tmp_path / "raw.npz", **{name: np.tile(x, 3)[None] for name, x in env.source.observe().items()})
    script = """
import sys
sys.modules.update(tfrl=None, tf_agents=None, tensorflow_probability=None)
import numpy as np, tensorflow as tf
model, raw = tf.saved_model.load("policy"), np.load("raw.npz")
assert {"action", "get_initial_state", "get_train_step", "get_metadata"} < set(model.signatures)
assert model.get_train_step() == 50
serve = model.signatures["serving_default"]
inputs = {"camera": raw["camera"], "joints": raw["joints"].astype("float32")}
lite = tf.lite.TFLiteConverter.from_saved_model("policy", signature_keys=["serving_default"]).convert()
for act in (serve, tf.lite.Interpreter(model_content=lite).get_signature_runner()):
    print(float(act(**inputs)["action"]))
"""
    loaded = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True)
    assert loaded.returncode == 0, loaded.stderr
    assert list(map(float, loaded.stdout.split()[-2:])) == pytest.approx([expected[0]] * 2, abs=1e-2)


def test_a_seed_gives_the_same_weights_from_pixels(tmp_path, monkeypatch):
    bindings = [*TINY_PIXELS, "Crop.size = 14", "Run.eval_episodes = 1", "Environment.action_repeat = 10"]
    for name, budgets in {"whole": [800], "resumed": [640, 800]}.items():
        monkeypatch.setattr(
            device, "shares_cores", lambda beside=name == "whole": beside
        )  # Nor does the thread matter.
        for env_steps in budgets:
            tfrl.train("curl_small.gin", env_steps=env_steps, root_dir=tmp_path / name, gin_bindings=bindings)
    assert weights(tmp_path / "whole") == weights(tmp_path / "resumed")


@given(st.integers(2, 70), st.integers(2, 70), st.integers(2, 30), st.sampled_from([1, 3, 4]))
def test_the_export_resizes_as_pillow_does(height, width, side, channels):
    image = np.random.default_rng(0).integers(0, 256, (height, width, channels), np.uint8)
    planes = [
        Image.fromarray(plane).resize((side, side), Image.Resampling.BILINEAR) for plane in image.transpose(2, 0, 1)
    ]
    errors = export.resize(tf.constant(image[None]), (side, side))[0].numpy() - np.stack(planes, axis=-1).astype(int)
    assert np.abs(errors).max() <= 1
