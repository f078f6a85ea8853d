"""What an augmentation is, and how an agent applies a chain of them."""

import abc
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import ClassVar

import gin
import tensorflow as tf

from tfrl.batch import Observation
from tfrl.errors import TfrlError, check_choice, check_parts, check_whole
from tfrl.rng import Rng


class Augmentation(abc.ABC):
    """A random change to a batch, drawn once for each sample.

    Images are [B, H, W, C], with a stack's frames side by side in C and values from 0 to 255, as uint8 or float32.
    """

    rank: ClassVar[int] = 4  # It changes the observation's entries of this rank: 4 for images, 2 for vectors.
    per_transition: ClassVar[bool] = False  # The observation and the next one share a draw.

    @abc.abstractmethod
    def __call__(self, x: tf.Tensor, rng: Rng) -> tf.Tensor:
        """The batch as the learner sees it."""

    def acting(self, x: tf.Tensor) -> tf.Tensor:
        """The fixed counterpart that the policy sees. It must be like an output of the random version."""
        return x


@gin.configurable
@dataclass(frozen=True)
class Views:
    """The views of each transition that an agent learns from.

    Args:
        augmentations: Applied in order to make one view.
        of_observation: N, the views that the Q loss is averaged over.
        of_next: M, the views of the next observation that the target is averaged over.
        random_while_acting: The policies see a random view in place of the fixed counterpart.
        strong: SVEA (arXiv 2107.00644). Applied to a copy of each of the N views, which only the Q loss sees.
    """

    augmentations: Sequence[Augmentation] = ()
    of_observation: int = 1
    of_next: int = 1
    random_while_acting: bool = False
    strong: Sequence[Augmentation] = ()

    def __post_init__(self) -> None:
        check_parts(self, Augmentation, "Shift", augmentations=self.augmentations, strong=self.strong)
        check_whole(self, 1, of_observation=self.of_observation, of_next=self.of_next)
        check_choice(self, (True, False), random_while_acting=self.random_while_acting)

    def draw(self, observation: Observation, rng: Rng, view: str = "") -> Observation:
        """One random view. Calls with the same `rng` and `view` share the per-transition draws."""
        return augment(observation, self.augmentations, rng, view)

    def for_q_loss(self, observation: Observation, rng: Rng) -> list[Observation]:
        """The N views, and then any strongly augmented copies of them. All are fitted to one target."""
        views = [self.draw(observation, rng, str(i)) for i in range(self.of_observation)]
        return views + [augment(view, self.strong, rng.split()) for view in views if self.strong]

    def acting(self, observation: Observation, next_rng: Callable[[], Rng]) -> Observation:
        """What the policies see, in collection, evaluation and the export."""
        if self.random_while_acting:
            return self.draw(observation, next_rng())
        for augmentation in self.augmentations:
            observation = _apply(augmentation, augmentation.acting, observation)
        return observation


def augment(observation: Observation, augmentations: Sequence[Augmentation], rng: Rng, view: str = "") -> Observation:
    shared = rng.fork(f"view {view}")
    for augmentation in augmentations:
        observation = _apply(augmentation, augmentation, observation, shared if augmentation.per_transition else rng)
    return observation


def _apply(part: Augmentation, function: Callable[..., tf.Tensor], observation: Observation, *rng: Rng) -> Observation:
    if not any(x.shape.rank == part.rank for x in tf.nest.flatten(observation)):
        kind = "an image" if part.rank == 4 else "a vector"
        raise TfrlError(
            f"{type(part).__name__} needs {kind} in the observation, and there is none. "
            "Change the augmentations or Environment.pixels."
        )
    return tf.nest.map_structure(lambda x: function(x, *rng) if x.shape.rank == part.rank else x, observation)


def per_sample(x: tf.Tensor, *rest: int) -> list[tf.Tensor | int]:
    """The shape of one draw for each sample of `x`: [B, *rest], padded with ones so that it broadcasts."""
    return [tf.shape(x)[0], *[1] * (x.shape.rank - 1 - len(rest)), *rest]


def sometimes(probability: float, changed: tf.Tensor, x: tf.Tensor, rng: Rng) -> tf.Tensor:
    """Each sample from `changed` with the given probability, and otherwise from `x`."""
    return tf.where(rng.uniform(per_sample(x)) < probability, changed, x)
