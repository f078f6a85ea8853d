"""The settings that every kind of run has."""

import copy
import fnmatch
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import gin

from tfrl import files
from tfrl.agents.reptile import Reptile
from tfrl.envs.atari_scores import same_game
from tfrl.envs.environment import EnvironmentConfig
from tfrl.errors import TfrlError, check_choice, check_part, check_positive, check_text, check_whole, given


@gin.configurable
@dataclass(frozen=True)
class Run:
    """What to train, on what, and for how long.

    Args:
        agent: Makes the agent from its specs and a seed, such as `@Sac`.
        env: The environment's name.
        seed: Sets the weights, the episodes and every random draw.
        env_steps: The budget, in simulator steps. On Atari a step is the protocol's four frames.
            With a `dataset` there is no simulator, and this counts updates.
        eval_every: Simulator steps between evaluations. There is always one at the end.
        eval_episodes: Episodes in an evaluation.
        interim_episodes: A lower number for all evaluations but the last.
        eval_envs: Copies of the environment that play them side by side. By default there are up to 20 of dm_control's,
            Atari's or Gymnasium's own tasks, and one of any other, which might be a robot.
        checkpoint_seconds: The longest time between checkpoints. Each evaluation writes one too.
        small_preset: The config to suggest when this one starts without a GPU.
        dataset: A folder of episodes to learn from, offline. `env` is then only for evaluation and for rewards.
        writes_dataset: An off-policy run writes its episodes to `dataset/`.
        pretrains: Learn only `Learning.objectives`, from the images of `dataset` and with no reward.
        start_from: Another run's directory, to take weights from as `Transfer` says.
        meta: `@Reptile()` learns a start that adapts quickly to the contexts of `Environment.variation`.
        replicas: GPUs that share each batch of an off-policy agent. The update is that of the whole batch.
        replay_server: 'HOST:PORT' of `tfrl replay`. The run then only learns, and `tfrl collect` plays.
    """

    agent: Callable[..., Any] | None = None
    env: str = "dmc:cartpole-swingup"
    seed: int = 1
    env_steps: int = 100_000
    eval_every: int = 10_000
    eval_episodes: int = 10
    interim_episodes: int | None = None
    eval_envs: int | None = None
    checkpoint_seconds: float = 120.0
    small_preset: str | None = None
    dataset: str | None = None
    writes_dataset: bool = False
    pretrains: bool = False
    start_from: str | None = None
    meta: Reptile | None = None
    replicas: int = 1
    replay_server: str | None = None

    def __post_init__(self) -> None:
        if not callable(self.agent):
            raise TfrlError("The config names no agent. Include a shipped config, or set `Run.agent = @Sac`.")
        check_whole(self, 0, seed=self.seed)
        check_whole(self, 1, env_steps=self.env_steps, eval_every=self.eval_every, eval_episodes=self.eval_episodes)
        check_whole(self, 1, **given(interim_episodes=self.interim_episodes, eval_envs=self.eval_envs))
        check_choice(self, (True, False), writes_dataset=self.writes_dataset, pretrains=self.pretrains)
        check_text(
            self,
            env=self.env,
            **given(dataset=self.dataset, start_from=self.start_from, replay_server=self.replay_server),
        )
        if self.pretrains + bool(self.meta) + (self.replay_server is not None) > 1:
            raise TfrlError("Run.pretrains, Run.meta and Run.replay_server are different kinds of run. Set only one.")
        check_whole(self, 1, replicas=self.replicas)
        check_part(self, Reptile, meta=self.meta)
        check_positive(self, checkpoint_seconds=self.checkpoint_seconds)

    def default_root(self, config_name: str) -> Path:
        return Path("runs", files.plain_word(f"{config_name}-{self.env.partition(':')[2]}-seed{self.seed}"))


@gin.configurable
def frame_stack() -> int:
    """The run's `Environment.frame_stack`, for a network that must know it."""
    return EnvironmentConfig().frame_stack


@gin.configurable
def per_task(values: Mapping[str, Any] = gin.REQUIRED) -> Any:
    """The value of the longest pattern, such as 'dmc:walker-*', that matches the run's environment."""
    # Resolving all of Run's bindings would call this function again. A deep copy resolves just the one.
    env = copy.deepcopy(gin.get_bindings(Run, resolve_references=False).get("env", Run.env))
    # Their order cannot count, because operative.gin sorts them.
    for pattern, value in sorted(values.items(), key=lambda item: (-len(item[0].replace("*", "")), item[0])):
        if fnmatch.fnmatchcase(str(env), pattern) or same_game(str(env), pattern):
            return value
    raise TfrlError(f"No pattern of {gin.current_scope_str()}/per_task.values matches {env}. Add '*' for the rest.")
