"""Train Stable-Baselines3 or sb3-contrib with normalised observations and rewards, and score its greedy policy.

Their published scores are for older versions of the tasks. Run this in an environment that has them.
"""

import json

from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.vec_env import VecNormalize

from benchmarks.workers import baselines


def main() -> None:
    flags = baselines.parser(__doc__)
    flags.add_argument("--envs", type=int, default=1)
    flags.add_argument("--env_steps", type=int, default=1_000_000)
    options = flags.parse_args()
    env = VecNormalize(make_vec_env(options.env, options.envs, seed=options.seed))
    model = baselines.make_model(options, env).learn(options.env_steps)
    env.training = False
    mean, std = evaluate_policy(model, env, 10)
    print(json.dumps({**vars(options), "return_mean": mean, "return_std": std}))


if __name__ == "__main__":
    main()
