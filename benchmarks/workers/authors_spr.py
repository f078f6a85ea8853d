"""An update of SPR's own PyTorch code with its prioritised replay, from checkouts of mila-iqia/spr and astooke/rlpyt.

The settings are the defaults of its launcher, at Ms. Pac-Man's nine actions. A plain tensor crop replaces Kornia's.
"""

import argparse
import contextlib
import sys
from types import SimpleNamespace
from unittest.mock import MagicMock

import numpy as np
import torch

from benchmarks.side_by_side import serve
from benchmarks.workers.authors import DEVICE, use_checkout

_ACTIONS, _STORED, _SHAPE = 9, 2000, (4, 1, 84, 84)
_OFF = "eval_augmentation dynamics_blocks time_offset local_spr shared_encoder dropout model_rl residual_tm"
_ON = "dueling spr target_augmentation noisy_nets aug_prob global_spr momentum_encoder distributional renormalize"
_MODEL = {
    **dict.fromkeys(_OFF.split(), 0),
    **dict.fromkeys(_ON.split(), 1),
    "jumps": 5,
    "imagesize": 84,
    "dqn_hidden_size": 256,
    "momentum_tau": 1.0,
    "noisy_nets_std": 0.5,
    "augmentation": ["shift", "intensity"],
    "norm_type": "bn",
    "q_l1_type": ["value", "advantage"],
    "classifier": "q_l1",
    "final_classifier": "linear",
}
_ALGORITHM = {
    "jumps": 5,
    "t0_spr_loss_weight": 0,
    "model_rl_weight": 0,
    "reward_loss_weight": 0,
    "model_spr_weight": 5,
    "min_steps_learn": 1,
    "replay_size": 10 * _STORED,
    "replay_ratio": 32,
    "target_update_interval": 1,
    "n_step_return": 10,
    "learning_rate": 1e-4,
    "double_dqn": True,
    "prioritized_replay": True,
    "pri_alpha": 0.5,
}


def make_algorithm() -> object:
    from rlpyt.samplers.collections import BatchSpec
    from src.agent import AgentInfo, SPRAgent
    from src.algos import ModelSamplesToBuffer, SPRCategoricalDQN
    from src.models import SPRCatDqnModel

    agent = SPRAgent(ModelCls=SPRCatDqnModel, model_kwargs=_MODEL)
    agent.initialize(SimpleNamespace(observation=SimpleNamespace(shape=_SHAPE), action=SimpleNamespace(n=_ACTIONS)))
    agent.to_device(0 if DEVICE.type == "cuda" else None)
    random = np.random.default_rng(0)
    steps = ModelSamplesToBuffer(
        observation=random.integers(256, size=(_STORED, 1, *_SHAPE), dtype=np.uint8),
        action=random.integers(_ACTIONS, size=(_STORED, 1)),
        reward=random.random((_STORED, 1), np.float32),
        done=np.zeros((_STORED, 1), bool),
        value=np.zeros((_STORED, 1, _ACTIONS), np.float32),
    )
    examples = {name: getattr(steps, name)[0, 0] for name in ("observation", "action", "reward", "done")}
    algorithm = SPRCategoricalDQN(optim_kwargs={"eps": 1.5e-4}, **_ALGORITHM)
    algorithm.initialize(agent, 10**5, BatchSpec(1, 1), True, examples | {"agent_info": AgentInfo(steps.value[0, 0])})
    algorithm.replay_buffer.append_samples(steps)
    agent.train_mode(1)
    return algorithm


def main() -> None:
    flags = argparse.ArgumentParser(description=__doc__)
    flags.add_argument("spr")
    flags.add_argument("rlpyt")
    options = flags.parse_args()
    use_checkout(options.spr)
    sys.path.insert(0, options.rlpyt)
    sys.modules["kornia.augmentation"] = sys.modules["kornia"].augmentation
    unused = (
        "gym.envs.registration",
        "kornia.filters",
        "wandb",
        "rlpyt.experiments.configs.atari.dqn.atari_dqn",
        "rlpyt.utils.prog_bar",
    )
    sys.modules.update({name: MagicMock() for name in unused})
    torch.backends.cudnn.benchmark = True
    with contextlib.redirect_stdout(sys.stderr):
        algorithm = make_algorithm()

    def run(calls: int) -> None:
        for _ in range(calls):
            algorithm.optimize_agent(1)  # It reads the losses, so it waits for a GPU.

    serve(run)


if __name__ == "__main__":
    main()
