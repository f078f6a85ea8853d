"""An update of FB's own PyTorch code at the paper's sizes, from a checkout of facebookresearch/controllable_agent.

The batch has walker's sizes and is already on the device.
"""

import argparse
import sys
from pathlib import Path
from types import ModuleType, SimpleNamespace
from unittest.mock import MagicMock

import torch

from benchmarks.side_by_side import serve
from benchmarks.workers.authors import DEVICE, use_checkout

_STATE, _ACTIONS, _BATCH = 24, 6, 1024


def main() -> None:
    flags = argparse.ArgumentParser(description=__doc__)
    flags.add_argument("checkout")
    checkout = flags.parse_args().checkout
    use_checkout(checkout)
    unused = [f"url_benchmark.{name}" for name in ("dmc", "goals", "in_memory_replay_buffer")]
    sys.modules.update({name: MagicMock() for name in (*unused, "dm_env", "hydra.core.config_store")})
    package = sys.modules["url_benchmark.agent"] = ModuleType("agent")  # Its __init__ would import every agent.
    package.__path__ = [str(Path(checkout, "url_benchmark", "agent"))]
    from url_benchmark.agent.fb_ddpg import FBDDPGAgent

    agent = FBDDPGAgent(
        **dict.fromkeys(("use_tb", "use_wandb", "use_hiplog", "update_encoder"), False),
        obs_type="states",
        obs_shape=(_STATE,),
        action_shape=(_ACTIONS,),
        device=DEVICE,
        goal_space=None,
        num_expl_steps=0,
        backward_hidden_dim=256,
    )
    widths = {"obs": _STATE, "next_obs": _STATE, "future_obs": _STATE, "action": _ACTIONS, "discount": 1}
    batch = SimpleNamespace(**{name: torch.rand(_BATCH, width, device=DEVICE) for name, width in widths.items()})
    batch.to = lambda device: batch

    def run(calls: int) -> None:
        for _ in range(calls):
            agent.update(SimpleNamespace(sample=lambda size: batch), 0)
        if DEVICE.type == "cuda":
            torch.cuda.synchronize()

    serve(run)


if __name__ == "__main__":
    main()
