"""The tasks that arXiv 2209.14935 adds to dm_control. Import this only after `renderer.activate`."""

import itertools
from collections.abc import Callable
from functools import partial
from typing import Any
from xml.etree import ElementTree

import numpy as np
from dm_control import suite
from dm_control.rl import control
from dm_control.suite import point_mass
from dm_control.utils.rewards import tolerance

from tfrl.envs.sources import FloorPlan

_ARM, _HALF_WIDTH, _EDGE = 0.18, 0.02, 0.3  # Of the maze's central cross, and of its arena.
_ROOMS = {"top_left": (-1, 1), "top_right": (1, 1), "bottom_left": (-1, -1), "bottom_right": (1, -1)}
_PLACES = ((0.15, 0.15), (0.22, 0.22), (0.08, 0.08), (0.22, 0.08), (0.08, 0.22))  # The paper's goals in each room.


def _rewarded(domain: str, task: str, reward: Callable[[Any, Callable[[Any], float]], float]) -> control.Environment:
    """A suite task with another reward, which is given the physics and the task's own reward function."""
    env = suite.load(domain, task, task_kwargs={"random": 0})
    own = env.task.get_reward
    env.task.get_reward = lambda physics: reward(physics, own)
    return env


def _ramp(value: float, enough: float) -> float:
    return min(max(value / enough, 0.0), 1.0)


def _flip(physics: Any, standing: Callable[[Any], float]) -> float:
    return standing(physics) * (5 * _ramp(physics.named.data.subtree_angmom["torso"][1], 5) + 1) / 6


def _cheetah(speed: float) -> control.Environment:
    return _rewarded("cheetah", "run", lambda physics, _: _ramp(physics.speed(), speed))


def _upright(physics: Any, _: object) -> float:
    return _ramp(1 + float(physics.torso_upright()), 2)


def _jump(physics: Any, _: object) -> float:
    return _upright(physics, None) * _ramp(1 + physics.named.data.sensordata["center_of_mass"][2], 2)


class _Reach(point_mass.PointMass):
    """Start in the top left room, and stay near the target."""

    def __init__(self, radius: float, effort_counts: bool) -> None:
        super().__init__(randomize_gains=False, random=0)
        self._radius, self._effort_counts = radius, effort_counts

    def initialize_episode(self, physics: Any) -> None:
        super().initialize_episode(physics)
        physics.data.qpos[:] = self.random.uniform(0.15, 0.29, 2) * _ROOMS["top_left"]

    def get_reward(self, physics: Any) -> float:
        near = tolerance(physics.mass_to_target_dist(), (0, self._radius), self._radius)
        return near * (1 - np.mean(np.square(physics.control())) / 5 * self._effort_counts)


def _maze(goal: np.ndarray, radius: float, effort_counts: bool) -> control.Environment:
    """The suite's point mass, with a cross of walls that divides its arena into four rooms."""
    text, assets = point_mass.get_model_and_assets()
    model: Any = ElementTree.fromstring(text)
    model.find("option/flag").set("contact", "enable")
    world = model.find("worldbody")
    for geom in world.findall("geom"):  # The joints' limits already keep the mass inside.
        geom.attrib |= {"contype": "0", "conaffinity": "0"}
    world.find("geom[@name='target']").attrib |= {"pos": f"{goal[0]} {goal[1]} .01", "size": str(radius)}
    for x, y in ((_ARM, _HALF_WIDTH), (_HALF_WIDTH, _ARM)):
        ElementTree.SubElement(world, "geom", type="box", pos="0 0 .02", size=f"{x} {y} .02", material="decoration")
    physics = point_mass.Physics.from_xml_string(ElementTree.tostring(model), assets)
    return control.Environment(physics, _Reach(radius, effort_counts), time_limit=20)


def maze_plan(side: int = 120) -> FloorPlan:
    """The mass at rest, all over the arena."""
    centres = _EDGE * (2 * (np.arange(side) + 0.5) / side - 1)
    x, y = np.meshgrid(centres, -centres)
    wall = (np.maximum(abs(x), abs(y)) < _ARM) & (np.minimum(abs(x), abs(y)) < _HALF_WIDTH)
    return FloorPlan(np.stack([x, y, 0 * x, 0 * y], axis=-1).astype(np.float32), ~wall, (-_EDGE, _EDGE, -_EDGE, _EDGE))


TASKS: dict[str, Callable[[], control.Environment]] = {
    **{f"{domain}-{task}": partial(suite.load, domain, task, {"random": 0}) for domain, task in suite.ALL_TASKS},
    "walker-flip": partial(_rewarded, "walker", "stand", _flip),
    "cheetah-walk": partial(_cheetah, 2),
    "cheetah-walk_backward": partial(_cheetah, -2),
    "cheetah-run_backward": partial(_cheetah, -10),
    "quadruped-stand": partial(_rewarded, "quadruped", "walk", _upright),
    "quadruped-jump": partial(_rewarded, "quadruped", "walk", _jump),
    **{
        f"point_mass_maze-reach_{room}": partial(_maze, np.multiply(signs, 0.15), 0.015, True)
        for room, signs in _ROOMS.items()
    },
    **{
        f"point_mass_maze-goal_{number}": partial(_maze, np.multiply(*pair), 0.03, False)
        for number, pair in enumerate(itertools.product(_ROOMS.values(), _PLACES), 1)
    },
}
