"""PPO and TRPO from end to end: they learn, resume and export like the other agents."""

import numpy as np
import pytest
import tensorflow as tf
import toys
from test_runs import ROOT, evaluations, run_python, weights
from tf_agents.drivers.dynamic_step_driver import DynamicStepDriver
from tf_agents.environments import TFPyEnvironment
from tf_agents.metrics.tf_metrics import AverageReturnMetric
from tf_agents.replay_buffers.tf_uniform_replay_buffer import TFUniformReplayBuffer

import tfrl
from tfrl import config
from tfrl.agents.ppo import PpoAgent
from tfrl.agents.trpo import TrpoAgent
from tfrl.envs.environment import Environment, EnvironmentConfig
from tfrl.envs.py_environment import AsPyEnvironment

SMALL = ["Rollout.envs = 4", "Rollout.steps = 32", "Advantages.discount = 0.3", "Networks.hidden_sizes = (16,)"]
PIXELS = ["Environment.pixels = True", "Environment.image_size = 16", "Environment.frame_stack = 1"]
PIXELS += ["Encoder.filters = (8,)", "Encoder.strides = (2,)", "Trunk.features = 16"]
QUICK = ["Ppo.rate = 3e-3", "Ppo.minibatch_size = 32", "Ppo.decays_rate = False"]
CASES = {
    "ppo": (toys.Sides, QUICK),
    "ppo_penalty": (toys.Sides, [*QUICK, "PpoLoss.target_kl = 0.05"]),
    "trpo": (toys.Sides, ["TrustRegion.max_kl = 0.05"]),
    "trpo from pixels": (toys.Doors, [*PIXELS, "TrustRegion.max_kl = 0.05", "TrustRegion.iterations = 5"]),
    "ppo_pixels": (toys.Doors, [*PIXELS, *QUICK]),
    "ppo_pixels with curl and joints": (toys.Robot, [*PIXELS, *QUICK, "PpoLoss.objectives = [@Curl()]"]),
}


@pytest.mark.parametrize("case", CASES)
def test_learns_and_only_by_updating(tmp_path, case):
    env, bindings = CASES[case]

    def train(env_steps):
        gin_file = f"{case.split()[0]}.gin"
        return tfrl.train(gin_file, env=env, env_steps=env_steps, root_dir=tmp_path, gin_bindings=[*SMALL, *bindings])

    assert train(100)["return_mean"] < 6  # Less than one rollout.
    result = train(2560)
    assert result["return_mean"] > 8
    assert tfrl.evaluate(tmp_path)["return_mean"] == pytest.approx(result["return_mean"], abs=1e-4)


@pytest.mark.parametrize(
    ("gin_file", "fault", "status"), [("ppo.gin", "SIGINT 140", 130), ("trpo.gin", "SIGKILL 140", -9)]
)
def test_a_stopped_run_resumes_to_the_same_weights(tmp_path, gin_file, fault, status):
    # Rollouts end inside episodes, and evaluations inside rollouts.
    bindings = ["Rollout.envs = 2", "Rollout.steps = 7", "Run.eval_every = 100", "Run.eval_episodes = 1"]
    flags = [f"--gin_file={gin_file}", "--env=py:toys:Faulty", "--env_steps=400", f"--root_dir={tmp_path / 'broken'}"]
    stopped = run_python(ROOT / "launch/train.py", *flags, *(f"--gin_bindings={b}" for b in bindings), FAULT=fault)
    assert stopped.returncode == status
    for name in ("broken", "whole"):
        tfrl.train(gin_file, env=toys.Faulty, env_steps=400, root_dir=tmp_path / name, gin_bindings=bindings)
    assert weights(tmp_path / "broken") == weights(tmp_path / "whole")
    assert evaluations(tmp_path / "broken") == evaluations(tmp_path / "whole")
    assert [steps for steps, _ in evaluations(tmp_path / "whole")] == [100, 200, 300, 400]


def test_the_export_holds_the_observation_statistics(tmp_path):
    tfrl.train("ppo.gin", env=toys.FarSides, env_steps=2560, root_dir=tmp_path, gin_bindings=[*SMALL, *QUICK])
    model = tf.saved_model.load(str(tmp_path / "policy"))
    left, right = model.signatures["serving_default"](observation=tf.constant([[999.0], [1001.0]]))["action"].numpy()
    np.testing.assert_allclose([left, right], [[2], [6]], atol=0.5)


@pytest.mark.parametrize(("kind", "case"), [(PpoAgent, "ppo"), (TrpoAgent, "trpo")])
def test_learns_with_tf_agents_own_driver_and_buffer(kind, case):
    config.Config([f"{case}.gin"], [*SMALL, *CASES[case][1]])
    env = TFPyEnvironment(AsPyEnvironment(Environment("py:toys:Sides", EnvironmentConfig())))
    agent = kind(env.time_step_spec(), env.action_spec(), seed=1)
    buffer = TFUniformReplayBuffer(agent.collect_data_spec, batch_size=1, max_length=200)
    collect = tf.function(DynamicStepDriver(env, agent.collect_policy, [buffer.add_batch], num_steps=128).run)
    train = tf.function(lambda: agent.train(buffer.gather_all()))
    for _ in range(20):
        collect()
        train()
        buffer.clear()
    returns = AverageReturnMetric()
    env.reset()
    DynamicStepDriver(env, agent.policy, [returns], num_steps=40).run()
    assert returns.result() > 8
