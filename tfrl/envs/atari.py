"""Atari games under the 100k protocol (Kaiser et al., arXiv 1903.00374)."""

import difflib
from typing import Any

import numpy as np
from dm_env import specs

from tfrl.envs.atari_scores import game_id
from tfrl.envs.sources import Outcome, Source
from tfrl.errors import TfrlError

try:
    import ale_py
    import cv2
except ImportError as error:
    raise TfrlError(f"Atari games need {error.name}. In tfrl's checkout, run: pip install '.[atari]'") from error

_FRAME_SKIP = 4
_MOST_NOOPS = 30
_MOST_FRAMES = 108_000


class AtariSource(Source):
    """One step is four frames of one action from the game's minimal set, with no sticky actions.

    It shows the brighter of the last two frames, in grey. A lost life has discount 0, and the game goes on.
    """

    reward_limit = 1.0
    blank_start = True
    evaluation_epsilon = 0.001

    def __init__(self, game: str, image_size: int) -> None:
        roms = {game_id(name): name for name in ale_py.roms.get_all_rom_ids()}
        if game_id(game) not in roms:
            nearest = ", ".join(f"atari:{roms[near]}" for near in difflib.get_close_matches(game_id(game), roms, 3, 0))
            raise TfrlError(f"There is no Atari game {game!r}. The nearest are {nearest}.")
        rom: Any = ale_py.roms.get_rom_path(roms[game_id(game)])
        ale_py.ALEInterface.setLoggerMode(ale_py.LoggerMode.Error)
        if ale_py.ALEInterface.isSupportedROM(rom) is None:  # Loading it would end the process.
            raise TfrlError(f"The emulator cannot play atari:{game}, which is for several players.")
        super().__init__(ale_py.ALEInterface())
        self.env.setInt("random_seed", 0)
        self.env.setFloat("repeat_action_probability", 0.0)
        self.env.setInt("max_num_frames_per_episode", _MOST_FRAMES)
        self.env.loadROM(rom)
        self._power_on = self.env.cloneState(include_rng=True)
        self._actions = self.env.getMinimalActionSet()
        self._screens = np.zeros((2, *self.env.getScreenDims()), np.uint8)
        self._size, self._lives = image_size, 0
        self.observation_spec = specs.Array((image_size, image_size), np.uint8)
        self.action_spec = specs.BoundedArray((), np.int64, 0, len(self._actions) - 1)

    def reset(self, seed: int) -> None:
        self.env.restoreState(self._power_on)  # So that nothing carries over from the last game.
        self.env.reset_game()
        for _ in range(np.random.default_rng(seed).integers(1, _MOST_NOOPS + 1)):
            self.env.act(ale_py.Action.NOOP)
        self._lives = self.env.lives()
        self._screens[:] = self.env.getScreenGrayscale()

    def step(self, action: np.ndarray) -> Outcome:
        reward, over = 0.0, False
        for frames_left in reversed(range(_FRAME_SKIP)):
            reward += self.env.act(self._actions[action])
            if over := self.env.game_over():
                break
            if frames_left < 2:
                self.env.getScreenGrayscale(self._screens[frames_left])
        lives, self._lives = self._lives, self.env.lives()
        terminal = self._lives < lives or self.env.game_over(with_truncation=False)
        return Outcome(reward, 0.0 if terminal else 1.0, over)

    def observe(self) -> np.ndarray:
        brighter = np.maximum(self._screens[0], self._screens[1], out=self._screens[0])
        return cv2.resize(brighter, (self._size, self._size), interpolation=cv2.INTER_AREA)

    def render(self, size: int) -> np.ndarray:
        return self.env.getScreenRGB()

    def close(self) -> None:
        """The emulator holds only memory."""
