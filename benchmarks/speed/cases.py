"""What the benchmark runs. Only the `drq_small` case was profiled while tuning the training step."""

from typing import NamedTuple


class Case(NamedTuple):
    gin_file: str
    env: str
    env_steps: int
    bindings: tuple[str, ...] = ()
    filled: int = 0  # Steps that are in the replay before the first one is timed.
    dataset: str | None = None  # The case that collects it.


class Match(NamedTuple):
    """Whole training steps, beside peers at equal settings."""

    own: str  # Arguments of the `own_loop` worker.
    env: str
    calls: int
    peers: dict[str, str]  # Arguments of the `baselines` worker.
    stock: bool = False  # Also TF-Agents' own SAC.


def brief(gin_file: str, env: str, env_steps: int, *bindings: str, **options) -> Case:
    """Long enough for medians. Start-up fills most of so short a run."""
    return Case(gin_file, env, env_steps, ("Run.eval_episodes=2", *bindings), **options)


def full_replay(rows: int) -> Case:
    """It saves twelve times as often as the default."""
    bindings = f"Replay.capacity={rows}", "Run.checkpoint_seconds=10", f"Run.eval_every={4 * rows}"
    return brief("drq_small.gin", "dmc:hopper-stand", 2 * rows + 2400, *bindings, filled=rows)


_SHORT_WARM_UP = "Schedule.random_steps=100"

CASES = {
    "sac": brief("sac.gin", "dmc:hopper-stand", 1000, _SHORT_WARM_UP),
    "sac_large": brief("sac.gin", "gym:Humanoid-v5", 250, _SHORT_WARM_UP, "Networks.hidden_sizes=(1024, 1024)"),
    "ppo": brief("ppo.gin", "gym:Ant-v5", 8192),
    "trpo": brief("trpo.gin", "gym:Ant-v5", 8192),
    "ppo_pixels": brief("ppo_pixels.gin", "dmc:hopper-stand", 2400, "Rollout.envs=4", "Rollout.steps=64"),
    "drq_small": Case("drq_small.gin", "dmc:cheetah-run", 40_000),
    "best_small": brief("best_small.gin", "dmc:hopper-stand", 600, _SHORT_WARM_UP),
    "svea_small": brief("svea_small.gin", "dmc:hopper-stand", 500, _SHORT_WARM_UP),
    "drq": brief("drq.gin", "dmc:reacher-easy", 424, _SHORT_WARM_UP),
    "rad": brief("rad.gin", "dmc:reacher-easy", 424, _SHORT_WARM_UP),
    "curl": brief("curl.gin", "dmc:reacher-easy", 424, _SHORT_WARM_UP),
    "drqv2": brief("drqv2.gin", "dmc:reacher-easy", 240, _SHORT_WARM_UP),
    # Pong ends whatever the policy does. In most games an untrained one can idle until the limit of 27,000 steps.
    "der": brief("der.gin", "atari:pong", 300, _SHORT_WARM_UP),
    "spr": brief("spr.gin", "atari:pong", 130, _SHORT_WARM_UP),
    "bbf": brief("bbf.gin", "atari:pong", 102, _SHORT_WARM_UP, "Schedule.updates_per_step=2"),
    "rnd_small": brief("rnd_small.gin", "dmc:cheetah-run", 2000, _SHORT_WARM_UP),
    "fb": brief("fb.gin", "dmc:cheetah-run", 15, dataset="rnd_small"),
    "sf_laplacian_small": brief("sf_laplacian_small.gin", "dmc:cheetah-run", 200, dataset="rnd_small"),
    "td3_offline_small": brief("td3_offline_small.gin", "dmc:cheetah-run", 200, dataset="rnd_small"),
    "reptile": brief("reptile.gin", "dmc:hopper-stand", 4000, "Reptile.episodes=1"),
    "full_replay": full_replay(100_000),
    "tenfold_replay": full_replay(1_000_000),
}

_SAC = {"Stable-Baselines3": "stable_baselines3 SAC", "SBX": "sbx SAC"}
_PPO = {"Stable-Baselines3": "stable_baselines3 PPO", "SBX": "sbx PPO"}
_TRPO = {"sb3-contrib": "sb3_contrib TRPO cg_max_steps=25 n_critic_updates=20"}
MATCHES = {
    "sac_peers": Match("sac.gin Schedule.random_steps=100", "Ant-v5", 150, _SAC, stock=True),
    "ppo_peers": Match("ppo.gin", "Ant-v5", 2048, _PPO),
    "trpo_peers": Match("trpo.gin", "Ant-v5", 2048, _TRPO),
}
