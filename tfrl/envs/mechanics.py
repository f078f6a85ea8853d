"""Variations in how a dm_control task moves and pays. Import this only after `renderer.activate`."""

from collections.abc import Callable
from typing import Any

import mujoco

from tfrl.envs.contexts import FARTHEST, Context

_FIELDS = {
    "mass": ("body_mass", "body_inertia"),
    "friction": ("geom_friction", "dof_damping", "dof_frictionloss"),
    "gear": ("actuator_gear",),
}
DYNAMICS = tuple(_FIELDS)
# The measurements that the suite's rewards read.
_SPEEDS = ("speed", "horizontal_velocity", "center_of_mass_velocity", "torso_velocity", "com_forward_velocity")
_SPEEDS_AND_DISTANCES = (
    *(*_SPEEDS, "hinge_velocity", "to_target", "mouth_to_target", "ball_to_target_distance", "site_distance"),
    *("mass_to_target_dist", "finger_to_target_dist", "nose_to_target_dist"),
)


class Dynamics:
    """Scales each body's mass, each actuator's gear, or all friction and damping, by a factor of up to 1 + `size`."""

    def __init__(self, physics: Any, name: str, size: float) -> None:
        self._name, self._size = name, size
        self._fields = [(field, field.copy()) for field in (getattr(physics.model, each) for each in _FIELDS[name])]

    def __call__(self, context: Context) -> None:
        # A contact takes the larger friction of its two sides, so separate draws would lean one way.
        count = 1 if self._name == "friction" else len(self._fields[0][0])
        factors = (1 + self._size) ** context.draw(self._name, count)
        for field, stock in self._fields:
            field[:] = (stock.T * factors).T


class Rewards:
    """Changes the speed that counts as enough, the size of a target, the cart's goal and the cost of effort."""

    def __init__(self, env: Any, size: float) -> None:
        self._size, self._own = size, env.task.get_reward
        self._gauge, self._effort = _Gauge(env.physics), 0.0
        env.task.get_reward = self._reward

    def __call__(self, context: Context) -> None:
        scale, place, effort = context.draw("reward", 3).tolist()
        factor, goal = (1 + self._size) ** scale, 2 * self._size * place
        for name in _SPEEDS_AND_DISTANCES:
            self._gauge.change(name, lambda value: value / factor)
        self._gauge.change("cart_position", lambda value: value - goal)
        self._effort = self._size * (1 + effort / FARTHEST) / 2

    def _reward(self, physics: Any) -> float:
        control = physics.data.ctrl
        return self._own(self._gauge) * (1 - self._effort * min(control.dot(control) / len(control), 1))


class _Gauge:
    """The physics as the reward sees it. Observations still see the real one."""

    def __init__(self, physics: Any) -> None:
        self._physics = physics

    def change(self, name: str, function: Callable[[Any], Any]) -> None:
        if measure := getattr(self._physics, name, None):
            setattr(self, name, lambda *arguments: function(measure(*arguments)))

    def __getattr__(self, name: str) -> Any:
        return getattr(self._physics, name)


def recompute_constants(physics: Any) -> None:
    """Update what MuJoCo derives from masses and poses, but keep the sizes that the model chose for drawing."""
    statistics = physics.model.stat
    kept = statistics.extent, statistics.meansize, statistics.center.copy()
    mujoco.mj_setConst(physics.model.ptr, physics.data.ptr)
    statistics.extent, statistics.meansize, statistics.center = kept
