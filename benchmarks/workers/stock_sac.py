"""A whole training step of TF-Agents' own SAC, with its compiled driver and replay buffer, at `sac.gin`'s sizes."""

import sys

from benchmarks.side_by_side import serve
from tfrl import runtime


def main() -> None:
    runtime.prepare()
    import tensorflow as tf
    from tf_agents.agents.ddpg.critic_network import CriticNetwork
    from tf_agents.agents.sac.sac_agent import SacAgent
    from tf_agents.agents.sac.tanh_normal_projection_network import TanhNormalProjectionNetwork
    from tf_agents.drivers.dynamic_step_driver import DynamicStepDriver
    from tf_agents.environments import TFPyEnvironment
    from tf_agents.networks.actor_distribution_network import ActorDistributionNetwork
    from tf_agents.replay_buffers.tf_uniform_replay_buffer import TFUniformReplayBuffer

    from tfrl import device
    from tfrl.envs.environment import Environment, EnvironmentConfig
    from tfrl.envs.py_environment import AsPyEnvironment

    device.start(pixels=False)
    env = TFPyEnvironment(AsPyEnvironment(Environment(f"gym:{sys.argv[1]}", EnvironmentConfig())))
    specs, sizes = (env.observation_spec(), env.action_spec()), (256, 256)
    actor = ActorDistributionNetwork(
        *specs, fc_layer_params=sizes, continuous_projection_net=TanhNormalProjectionNetwork
    )
    critic = CriticNetwork(specs, joint_fc_layer_params=sizes)
    optimizers = [tf.keras.optimizers.legacy.Adam(3e-4) for _ in range(3)]
    agent = SacAgent(env.time_step_spec(), specs[1], critic, actor, *optimizers, target_update_tau=0.005, gamma=0.99)
    agent.initialize()
    buffer = TFUniformReplayBuffer(agent.collect_data_spec, batch_size=1, max_length=100_000)
    collect = tf.function(DynamicStepDriver(env, agent.collect_policy, [buffer.add_batch]).run)
    for _ in range(100):
        collect()
    batches = iter(buffer.as_dataset(sample_batch_size=256, num_steps=2).prefetch(2))
    train = tf.function(lambda: agent.train(next(batches)[0]).loss)

    def run(calls: int) -> None:
        for _ in range(calls):
            collect()
            train().numpy()

    serve(run)


if __name__ == "__main__":
    main()
