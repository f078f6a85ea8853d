"""Collect without rewards, train once, then ask for tasks."""

import json
import shutil
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image
from test_runs import ROOT, run_python, weights

import tfrl
from tfrl import TfrlError
from tfrl.envs.gridworld import CELLS, observation_of

SMALL = ["ZeroShotNetworks.size = 8", "ZeroShotNetworks.hidden = 32", "ZeroShotNetworks.branch = 16"]
SMALL += ["ZeroShotNetworks.embedding_hidden = 32", "ZeroShotNetworks.precision = 'float32'", "Dataset.batch_size = 64"]
SMALL += ["ZeroShotLearning.rate = 3e-3", "ZeroShotLearning.discount = 0.8", "ZeroShotLearning.tau = 0.1"]
SMALL += ["ZeroShotNetworks.gate = True"]


@pytest.fixture(scope="module")
def corridor(tmp_path_factory):
    root = tmp_path_factory.mktemp("corridor")
    tfrl.train("random.gin", env="py:toys:WholeCorridor", env_steps=3000, root_dir=root)
    return root


def train(gin_file, root, dataset, env_steps, env="py:toys:Corridor", bindings=SMALL):
    return tfrl.train(gin_file, env=env, dataset=dataset, env_steps=env_steps, root_dir=root, gin_bindings=bindings)


@pytest.mark.parametrize("gin_file", ["fb_small.gin", "sf_laplacian_small.gin"])
def test_one_run_solves_opposite_tasks(tmp_path, corridor, gin_file):
    assert train(gin_file, tmp_path, corridor, 1200)["return_mean"] > 6
    left = tfrl.prompt(tmp_path, reward=lambda states: -states[:, 0])
    assert tfrl.evaluate(tmp_path, z=left.z)["return_mean"] < -6
    assert left.value([-0.2]) > left.value([0.2])
    states = np.load(tmp_path / "labels.npz")["observation"]
    np.testing.assert_allclose(tfrl.prompt(tmp_path, samples=(states, -1e-30 * states)).z, left.z, atol=1e-2)
    before, beyond = tfrl.prompt(tmp_path, goal=[0.1]).act([[-0.1], [0.3]])
    assert before > 0.3 > -0.3 > beyond
    with pytest.raises(TfrlError, match="pass a reward function"):
        tfrl.evaluate(tmp_path, env="py:toys:Sides")


def test_the_top_line_learns_from_the_stored_rewards(tmp_path, corridor):
    bindings = ["Networks.hidden_sizes = (32, 32)", "Dataset.batch_size = 64", "Learning.rate = 3e-3"]
    assert train("td3_offline_small.gin", tmp_path, corridor, 500, bindings=bindings)["return_mean"] > 10
    with pytest.raises(TfrlError, match="not a zero-shot run"):
        tfrl.prompt(tmp_path, goal=[0])


def test_a_run_resumes_from_a_moved_dataset_and_not_from_another(tmp_path, corridor):
    moved = shutil.copytree(corridor / "dataset", tmp_path / "moved")
    train("fb_small.gin", tmp_path / "whole", corridor, 40)
    train("fb_small.gin", tmp_path / "resumed", corridor, 25)
    train("fb_small.gin", tmp_path / "resumed", moved, 40)
    assert weights(tmp_path / "resumed") == weights(tmp_path / "whole")
    next(moved.iterdir()).unlink()
    with pytest.raises(TfrlError, match="does not hold the episodes"):
        train("fb_small.gin", tmp_path / "resumed", moved, 50)


@pytest.mark.parametrize(
    ("gin_file", "given", "cause"),
    [
        ("fb.gin", None, "Give --dataset"),
        ("fb_small.gin", "tensorboard", "holds no .npz"),
        ("fb_small.gin", "dataset", "has no 'physics'"),
        ("rnd.gin", "dataset", "takes no --dataset"),
        ("ppo.gin", "dataset", "neither read nor write"),
        ("drq.gin", "dataset", "one state vector"),
    ],
)
def test_a_mistake_is_named_and_leaves_nothing_behind(tmp_path, corridor, gin_file, given, cause):
    with pytest.raises(TfrlError, match=cause):
        tfrl.train(gin_file, dataset=given and corridor / given, root_dir=tmp_path / "run")
    assert not (tmp_path / "run").exists()


def test_the_gridworld_from_end_to_end(tmp_path):
    data, root, fixed, picture = (tmp_path / name for name in ("data", "run [é]", "fixed", "values.png"))
    tfrl.train("random.gin", env="grid:1-1", env_steps=10_000, root_dir=data)
    sizes = ["ZeroShotNetworks.size = 16", "ZeroShotNetworks.hidden = 64", "ZeroShotNetworks.branch = 32"]
    train("fb_small.gin", root, data, 3000, "grid:1-1", [*SMALL, *sizes, "Dataset.batch_size = 128"])
    shutil.rmtree(data)  # Prompting needs only the run.
    assert tfrl.evaluate(root, env="grid:7-8")["return_mean"] > 100  # Random play gets 4.

    flags = f"--root_dir={root}", "--env=grid:7-8", f"--export={fixed}", f"--value_map={picture}"
    prompted = run_python(ROOT / "launch/prompt.py", *flags)
    assert prompted.returncode == 0, prompted.stderr
    task = tfrl.prompt(root, goal=observation_of((7, 8)))
    np.testing.assert_allclose(json.loads(prompted.stdout)["z"], task.z, atol=1e-4)
    assert Image.open(picture).width > 300
    script = """
import sys
sys.modules.update(tfrl=None, tf_agents=None, tensorflow_probability=None)
import numpy as np, tensorflow as tf
model, states = tf.saved_model.load("fixed"), tf.constant(np.load("states.npy"))
assert {"action", "infer", "goal", "act", "value"} < set(model.signatures)
print(model.signatures["serving_default"](observation=states)["action"].numpy().tolist())
"""
    np.save(tmp_path / "states.npy", observation_of(CELLS))
    loaded = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True)
    assert loaded.returncode == 0, loaded.stderr
    assert json.loads(loaded.stdout) == task.act(observation_of(CELLS)).tolist()

    for mistake, cause in [
        ({"goal": [1, 2, 3]}, r"shape \[2\], not \[3\]"),
        ({"reward": lambda states: 0 * states[:, 0]}, "is 0 in all"),
        ({"reward": lambda states: states}, "rewards must have the shape"),
        ({"reward": lambda states: np.nan * states[:, 0]}, "must be finite"),
        ({"env": "dmc:walker-run"}, "Choose another --env"),
        ({}, "exactly one way"),
    ]:
        with pytest.raises(TfrlError, match=cause):
            tfrl.prompt(root, **mistake)
    with pytest.raises(TfrlError, match="already holds"):
        task.save(root)
