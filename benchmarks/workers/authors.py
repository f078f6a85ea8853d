"""An update of a paper's own PyTorch code, from a checkout that you provide, at walker's sizes.

The checkouts are denisyarats/drq, MishaLaskin/curl, MishaLaskin/rad and facebookresearch/drqv2. Their launchers'
packages no longer install, so small stand-ins replace Hydra's `instantiate` and Kornia's random crop.
"""

import argparse
import importlib
import itertools
import sys
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any
from unittest.mock import MagicMock

import numpy as np
import torch

from benchmarks.side_by_side import serve

DEVICE = torch.device("cuda" if torch.cuda.is_available() else "cpu")
_ACTIONS, _STORED = 6, 2000


class _Silent:
    def __getattr__(self, name: str) -> Callable[..., None]:
        return lambda *arguments: None


class _RandomCrop(torch.nn.Module):
    def __init__(self, size: tuple[int, int]) -> None:
        super().__init__()
        self.side = size[0]

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        top, left = torch.randint(x.shape[-1] - self.side + 1, (2, len(x)), device=x.device)
        return x.unfold(2, self.side, 1).unfold(3, self.side, 1)[torch.arange(len(x), device=x.device), :, top, left]


def use_checkout(folder: str) -> None:
    sys.path.insert(0, folder)
    sys.modules.update({name: MagicMock() for name in ("gym", "hydra", "kornia", "omegaconf", "matplotlib.pyplot")})
    sys.modules["matplotlib"] = MagicMock()
    sys.modules["hydra"].utils.instantiate = lambda make: make()
    sys.modules["kornia"].augmentation.RandomCrop = _RandomCrop


def make_agent(method: str, batch_size: int) -> Any:
    shape, actions = (9, 84, 84), (_ACTIONS,)
    if method == "drq":
        drq = importlib.import_module("drq")

        def encoder() -> Any:
            return drq.Encoder(shape, 50)

        networks = (
            encoder,
            lambda: drq.Critic(encoder, actions, 1024, 2),
            lambda: drq.Actor(encoder, actions, 1024, 2, (-10, 2)),
        )
        return drq.DRQAgent(shape, actions, (-1, 1), DEVICE, *networks, 0.99, 0.1, 1e-3, 2, 0.01, 2, batch_size)
    if method == "drqv2":
        agent = importlib.import_module("drqv2").DrQV2Agent
        return agent(shape, actions, DEVICE, 1e-4, 50, 1024, 0.01, 2000, 1, "linear(1.0,0.1,100000)", 0.3, False)
    module = importlib.import_module("curl_sac")
    agent, extra = (module.CurlSacAgent, {}) if method == "curl" else (module.RadSacAgent, {"data_augs": "crop"})
    rates = {"init_temperature": 0.1, "alpha_lr": 1e-4, "alpha_beta": 0.5, "critic_tau": 0.01, "encoder_tau": 0.05}
    return agent(shape, actions, DEVICE, hidden_dim=1024, **rates, **extra)


def _replay(method: str, agent: Any, batch_size: int, prepared: bool) -> Any:
    """Their replay, or with `prepared` one of its batches, kept on the device."""
    random = np.random.default_rng(0)
    if method == "drqv2":  # Its replay is a pool of loader processes, so only a prepared batch is timed.
        frames = [random.integers(256, size=(batch_size, 9, 84, 84), dtype=np.uint8) for _ in range(2)]
        action, reward, discount = (random.random((batch_size, n), np.float32) for n in (_ACTIONS, 1, 1))
        return itertools.repeat(
            [torch.as_tensor(x, device=DEVICE) for x in (frames[0], action, reward, discount, frames[1])]
        )
    shape = (9, 84, 84) if method == "drq" else (9, 100, 100)
    if method == "drq":
        replay = importlib.import_module("replay_buffer").ReplayBuffer(shape, (_ACTIONS,), _STORED, 4, DEVICE)
    else:
        replay = importlib.import_module("utils").ReplayBuffer(shape, (_ACTIONS,), _STORED, batch_size, DEVICE)
    for _ in range(_STORED):
        before, after = random.integers(256, size=(2, *shape), dtype=np.uint8)
        replay.add(
            before, random.uniform(-1, 1, _ACTIONS), random.random(), after, *[False] * (2 if method == "drq" else 1)
        )
    if not prepared:
        return replay
    samplers = {
        "drq": ("sample", [batch_size]),
        "curl": ("sample_cpc", []),
        "rad": ("sample_rad", [getattr(agent, "augs_funcs", None)]),
    }
    name, arguments = samplers[method]
    batch = getattr(replay, name)(*arguments)
    return SimpleNamespace(**{name: lambda *_: batch})


def main() -> None:
    flags = argparse.ArgumentParser(description=__doc__)
    flags.add_argument("method", choices=["drq", "curl", "rad", "drqv2"])
    flags.add_argument("checkout")
    flags.add_argument("--batch_size", type=int, default=512)
    flags.add_argument("--prepared", action="store_true", help="leave out their replay")
    options = flags.parse_args()
    use_checkout(options.checkout)
    torch.backends.cudnn.benchmark = True
    agent = make_agent(options.method, options.batch_size)
    replay, steps = _replay(options.method, agent, options.batch_size, options.prepared), itertools.count(1)
    logger = [] if options.method == "drqv2" else [_Silent()]

    def run(calls: int) -> None:
        for _ in range(calls):
            agent.update(replay, *logger, next(steps))
        if DEVICE.type == "cuda":
            torch.cuda.synchronize()

    serve(run)


if __name__ == "__main__":
    main()
