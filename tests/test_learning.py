"""Each agent learns the toy task, where random play gets 0 and perfect play 10."""

import pytest
import tensorflow as tf
import toys
from inverse_dynamics import InverseDynamics
from tf_agents.drivers.dynamic_step_driver import DynamicStepDriver
from tf_agents.environments import TFPyEnvironment
from tf_agents.metrics.tf_metrics import AverageReturnMetric
from tf_agents.replay_buffers.tf_uniform_replay_buffer import TFUniformReplayBuffer
from tf_agents.trajectories import Trajectory
from toys import TINY, TINY_PIXELS

import tfrl
from tfrl import config
from tfrl.agents.sac import SacAgent
from tfrl.batch import Horizon, from_trajectory
from tfrl.envs.environment import Environment, EnvironmentConfig
from tfrl.envs.py_environment import AsPyEnvironment
from tfrl.training.learner import Learner

SHORT_SIGHTED = ["Learning.discount = 0.5", "Learning.rate = 3e-3", "Learning.actor_rate = 3e-3"]
CASES = {
    "sac": ("sac.gin", toys.Sides, [*TINY, "Sac.temperature = 0.1"]),
    "streamed": ("sac.gin", toys.Sides, [*TINY, "Sac.temperature = 0.1", "Replay.mirror = False"]),
    "drq": ("drq.gin", toys.SidesCamera, [*TINY_PIXELS, "Shift.pad = 1"]),
    "best": ("best.gin", toys.SidesCamera, [*TINY_PIXELS, "Shift.pad = 1"]),
    "svea": ("svea.gin", toys.SidesCamera, [*TINY_PIXELS, "Shift.pad = 1"]),
    "rad_with_joints": ("rad.gin", toys.Robot, [*TINY_PIXELS, "Crop.size = 14"]),
    "curl": ("curl.gin", toys.SidesCamera, [*TINY_PIXELS, "Crop.size = 14"]),
    "drqv2_with_curl": (
        "drqv2.gin",
        toys.SidesCamera,
        [*TINY_PIXELS, "Shift.pad = 1", "Learning.objectives = [@Curl()]"],
    ),
    "sac_with_spr_resets_and_priorities": (
        "drq.gin",
        toys.Robot,
        [
            *TINY_PIXELS,
            *["Shift.pad = 1", "Learning.objectives = [@Spr()]", "Spr.steps = 2", "Spr.filters = 8"],
            *["Encoder.unit_range = True", "Learning.resets = @Resets()", "Resets.period = 300"],
            "Replay.priorities = @Prioritized()",
        ],
    ),
    "example": ("sac_pixels.gin", toys.SidesCamera, [*TINY_PIXELS, "Learning.objectives = [@InverseDynamics()]"]),
}


@pytest.mark.parametrize("case", CASES)
def test_learns(tmp_path, case):
    gin_file, env, bindings = CASES[case]
    result = tfrl.train(gin_file, env=env, env_steps=700, root_dir=tmp_path, gin_bindings=[*bindings, *SHORT_SIGHTED])
    assert result["return_mean"] > 7
    assert tfrl.evaluate(tmp_path, episodes=4)["return_mean"] == pytest.approx(result["return_mean"], abs=1e-4)


DISCRETE = [*TINY, "Environment.image_size = 16", "Run.small_preset = None", "Learning.discount = 0.5"]
DISCRETE += [
    "Learning.rate = 2e-3",
    "Learning.n_step = 1",
    "Schedule.updates_per_step = 1",
    "Run.env = 'py:toys:Doors'",
]
DISCRETE += ["Environment.frame_stack = 2", "Networks.hidden_sizes = (32,)"]
PLAIN = ["Encoder.filters = (8, 8)", "Encoder.kernel_size = 3", "Encoder.strides = (2, 2)"]
C51 = ["Categorical.atoms = 21", "Categorical.lowest = -3", "Categorical.highest = 3"]
SPR = ["Spr.filters = 8", "Spr.steps = 2"]
DISCRETE_CASES = {
    "der": [*PLAIN, *C51, "Learning.target_period = 20"],
    "der streamed": [*PLAIN, *C51, "Learning.target_period = 20", "Replay.mirror = False"],
    "drq_atari": [*PLAIN, "Shift.pad = 1", "Views.of_next = 2", "Views.of_observation = 2"],
    "curl_atari": [*PLAIN, *C51, "Crop.size = 14", "Shift.pad = 2", "Shift.grow = 1", "Curl.head_sizes = (16, 8)"],
    "spr": [*PLAIN, *C51, *SPR, "Shift.pad = 1"],
    "spr_no_augmentation": [*PLAIN, *C51, *SPR],
    "bbf": [
        *[*C51, *SPR, "Shift.pad = 1", "ResidualEncoder.filters = (8, 8)", "ResidualEncoder.blocks = 1"],
        *["Resets.period = 200", "Annealing.updates = 50", "Annealing.first_n_step = 3", "Learning.tau = 0.1"],
    ],
}


@pytest.mark.parametrize("case", DISCRETE_CASES)
def test_discrete_agents_learn_from_pixels_and_only_by_updating(tmp_path, monkeypatch, case):
    def train(name, env_steps):
        bindings = [*DISCRETE, *DISCRETE_CASES[case]]
        return tfrl.train(
            f"{case.split()[0]}.gin", env_steps=env_steps, root_dir=tmp_path / name, gin_bindings=bindings
        )

    assert train("on", 500)["return_mean"] > 9
    assert tfrl.evaluate(tmp_path / "on", episodes=4)["return_mean"] > 9
    monkeypatch.setattr(Learner, "update", lambda self: None)
    assert train("off", 500)["return_mean"] < 6


def test_learns_with_tf_agents_own_driver_and_buffer():
    config.Config(["drq.gin"], [*TINY_PIXELS, *SHORT_SIGHTED, "Shift.pad = 1", "Run.env = 'py:toys:SidesCamera'"])
    env = TFPyEnvironment(AsPyEnvironment(Environment("py:toys:SidesCamera", EnvironmentConfig())))
    agent = SacAgent(env.time_step_spec(), env.action_spec(), seed=1)
    agent.initialize()
    buffer = TFUniformReplayBuffer(agent.collect_data_spec, batch_size=1, max_length=2000)
    collect = tf.function(DynamicStepDriver(env, agent.collect_policy, [buffer.add_batch], num_steps=1).run)
    batches = iter(buffer.as_dataset(sample_batch_size=32, num_steps=agent.train_sequence_length))
    train = tf.function(agent.train)
    for step in range(450):
        collect()
        if step > 50:
            train(next(batches)[0])
    returns = AverageReturnMetric()
    env.reset()
    DynamicStepDriver(env, agent.policy, [returns], num_steps=40).run()
    assert returns.result() > 7


def test_trajectory_windows_stop_at_the_episode_boundary():
    kinds, numbers = tf.constant([[1, 2, 0], [2, 0, 1], [0, 1, 1]]), tf.reshape(tf.range(9.0), [3, 3])
    batch = from_trajectory(
        Trajectory(kinds, numbers, numbers, (), kinds, numbers + 1, tf.ones([3, 3])), Horizon(2, 0.5), 2
    )
    assert batch.weight.numpy().tolist() == [1, 0, 1]
    assert batch.reward.numpy()[::2].tolist() == [1, 7 + 0.5 * 8]
    assert batch.discount.numpy()[::2].tolist() == [0.5, 0.25]
    assert batch.next_observation.numpy()[::2].tolist() == [1, 8]
    assert batch.future.mask.numpy().tolist() == [[1, 0, 1], [0, 0, 1]]
    assert batch.future.observation.numpy().tolist() == [1, 4, 7, 2, 5, 8]
    assert batch.future.action.numpy().tolist() == [[0, 3, 6], [1, 4, 7]]


def test_the_example_objectives_own_layers_are_trained():
    config.Config(["sac_pixels.gin"], [*TINY_PIXELS, "Learning.objectives = [@InverseDynamics()]"])
    env = TFPyEnvironment(AsPyEnvironment(Environment("py:toys:SidesCamera", EnvironmentConfig(action_repeat=1))))
    agent = SacAgent(env.time_step_spec(), env.action_spec())
    (objective,) = agent.objectives
    assert isinstance(objective, InverseDynamics)
    trained = {weight.ref() for weight in agent.objective_optimizer.weights}
    assert {weight.ref() for weight in objective.hidden.weights + objective.guess.weights} < trained
