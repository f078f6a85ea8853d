"""The settings of how an off-policy agent learns."""

from collections.abc import Sequence
from dataclasses import dataclass

import gin
import tensorflow as tf

from tfrl.agents.adam import Adam
from tfrl.agents.objectives import Objective
from tfrl.agents.rnd import Rnd
from tfrl.batch import Horizon
from tfrl.errors import check_part, check_parts, check_positive, check_range, check_whole, given


@gin.configurable
@dataclass(frozen=True)
class Resets:
    """Shrink and perturb (arXiv 1910.08475), which lets an agent take many updates for each step.

    Heads get fresh weights, and optimizers start again. No reset comes within the last period of a run.

    Args:
        period: Updates between resets.
        keep: The encoder and any transition model keep this share of their old weights. The rest is fresh.
    """

    period: int = 40_000
    keep: float = 0.5

    def __post_init__(self) -> None:
        check_whole(self, 1, period=self.period)
        check_range(self, 0, 1, keep=self.keep)


@gin.configurable
@dataclass(frozen=True)
class Annealing:
    """From the start and from each reset, n and 1 - γ move geometrically to the values that `Learning` gives.

    Args:
        first_n_step: Where n starts.
        first_discount: Where γ starts.
        updates: How long the move takes.
    """

    first_n_step: int = 10
    first_discount: float = 0.97
    updates: int = 10_000

    def __post_init__(self) -> None:
        check_whole(self, 1, first_n_step=self.first_n_step, updates=self.updates)
        check_range(self, 0, 1, first_discount=self.first_discount)


@gin.configurable
@dataclass(frozen=True)
class Learning:
    """What an off-policy agent minimises, and how fast.

    Args:
        discount: γ, for each agent step.
        n_step: The rewards that a target sums before it bootstraps.
        rate: Adam's rate for the encoder, the critic and the objectives.
        actor_rate: Adam's rate for the actor, where it differs.
        actor_period: Updates between steps of the actor.
        adam_epsilon: Added to the root of Adam's second moment.
        weight_decay: AdamW's decay of the kernels.
        max_gradient_norm: Gradients are scaled down to this. Each objective's own weights are scaled apart.
        tau: The share of the way that the target Q heads move in one step.
        encoder_tau: The same for the target encoder and trunk, where it differs.
        target_period: Updates between steps of the targets.
        objectives: Auxiliary losses, such as `[@Spr()]`.
        resets: `@Resets()`, or None.
        annealing: `@Annealing()`, or None.
        curiosity: `@Rnd()` explores: the agent ignores the task's reward, and seeks new states.
    """

    discount: float = 0.99
    n_step: int = 1
    rate: float = 1e-3
    actor_rate: float | None = None
    actor_period: int = 1
    adam_epsilon: float = 1e-8
    weight_decay: float = 0.0
    max_gradient_norm: float | None = None
    tau: float = 0.01
    encoder_tau: float | None = None
    target_period: int = 1
    objectives: Sequence[Objective] = ()
    resets: Resets | None = None
    annealing: Annealing | None = None
    curiosity: Rnd | None = None

    def __post_init__(self) -> None:
        check_range(self, 0, 1, discount=self.discount, tau=self.tau, encoder_tau=self.encoder_tau or 0)
        check_range(self, 0, 10, weight_decay=self.weight_decay)
        check_whole(self, 1, n_step=self.n_step, actor_period=self.actor_period, target_period=self.target_period)
        check_positive(self, rate=self.rate, adam_epsilon=self.adam_epsilon)
        check_positive(self, **given(actor_rate=self.actor_rate, max_gradient_norm=self.max_gradient_norm))
        check_parts(self, Objective, "Curl", objectives=self.objectives)
        check_part(self, Resets, resets=self.resets)
        check_part(self, Annealing, annealing=self.annealing)
        check_part(self, Rnd, curiosity=self.curiosity)

    @property
    def future_steps(self) -> int:
        return max((objective.future_steps for objective in self.objectives), default=0)

    @property
    def steps_ahead(self) -> int:
        """The most steps after an observation that an update reads."""
        return max(self.n_step, self.future_steps, self.annealing.first_n_step if self.annealing else 0)

    def horizon(self, updates_since_reset: tf.Tensor) -> Horizon:
        if self.annealing is None:
            return Horizon(self.n_step, self.discount)
        progress = tf.minimum(tf.cast(updates_since_reset, tf.float32) / self.annealing.updates, 1.0)

        def between(first: float, last: float) -> tf.Tensor:
            return float(first) ** (1.0 - progress) * float(last) ** progress

        n_step = tf.cast(tf.round(between(self.annealing.first_n_step, self.n_step)), tf.int32)
        return Horizon(n_step, 1.0 - between(1 - self.annealing.first_discount, 1 - self.discount))

    def optimizer(
        self, weights: Sequence[tf.Variable], objectives: Sequence[Objective] = (), rate: float | None = None
    ) -> Adam:
        return Adam(
            weights,
            rate or self.rate,
            epsilon=self.adam_epsilon,
            weight_decay=self.weight_decay,
            max_norm=self.max_gradient_norm,
            apart=[objective.learned_weights for objective in objectives],
        )
