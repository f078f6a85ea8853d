"""The policy as a SavedModel that TensorFlow alone can load."""

from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf
from tf_agents.policies import PolicySaver

from tfrl import device, files
from tfrl.agents.policy import Policy
from tfrl.envs.environment import Environment, unwrap, wrap
from tfrl.envs.pool import Observations
from tfrl.errors import TfrlError
from tfrl.runtime import quiet
from tfrl.training.evaluation import Act


class Exporter:
    """Saves TF-Agents' policy signatures, and `serving_default`: from a batch of observations to `action`.

    Its input is `observation`, or one input for each entry of a dictionary. The cameras in `resized` take any size.
    """

    def __init__(
        self, policy: Policy, train_step: tf.Variable, resized: Collection[str], signatures: Mapping[str, Any]
    ) -> None:
        entries = dict(wrap(policy.time_step_spec.observation))

        def serve(*inputs: tf.Tensor) -> dict[str, tf.Tensor]:
            observation = {
                name: resize(x, entry.shape[:2]) if name in resized else x
                for (name, entry), x in zip(entries.items(), inputs, strict=True)
            }
            return {"action": policy.act(unwrap(observation))}

        signature = [
            tf.TensorSpec(
                [None, None, None, entry.shape[-1]] if name in resized else [None, *entry.shape], entry.dtype, name
            )
            for name, entry in entries.items()
        ]
        with quiet():
            self._saver = PolicySaver(policy, train_step=train_step)
        served = tf.function(serve, input_signature=signature, autograph=False)
        self._saver.signatures.update(signatures, serving_default=served.get_concrete_function())
        self._serve, self._names = device.flat_caller(served), list(entries)

    def save(self, folder: Path) -> None:
        with files.new_folder(folder) as draft, quiet():
            self._saver.save(str(draft))

    def act(self, observations: Observations) -> np.ndarray:
        """Act through the very function that is exported."""
        return self._serve(*(observations[name] for name in self._names))[0].numpy()


def load(folder: Path) -> Any:
    if not folder.is_dir():
        raise TfrlError(f"{folder} does not exist yet. Training writes it at each evaluation.")
    try:
        with quiet(), files.plain_name(folder) as name:
            return tf.saved_model.load(name)
    except (OSError, tf.errors.OpError) as error:
        raise TfrlError(f"{folder} is damaged. Run the training command again to rewrite it.") from error


def actor(model: Any, env: Environment) -> Act:
    """The policy of a loaded export, once it is known to fit the environment."""
    _check_fit(model.signatures["serving_default"], env.entry_specs, env.action_spec.shape)

    def act(observations: Observations) -> np.ndarray:
        inputs = {name: tf.constant(x) for name, x in observations.items()}
        return model.signatures["serving_default"](**inputs)["action"].numpy()

    return act


def _check_fit(serve: Any, entries: dict[str, Any], action_shape: tuple[int, ...]) -> None:
    takes = {name: spec.shape[1:] for name, spec in serve.structured_input_signature[1].items()}
    gives = serve.structured_outputs["action"].shape[1:]
    found = {name: list(spec.shape) for name, spec in entries.items()}
    fits = takes.keys() == found.keys() and all(takes[name].is_compatible_with(found[name]) for name in found)
    if not fits or not gives.is_compatible_with(action_shape):
        expected = {name: shape.as_list() for name, shape in takes.items()}
        raise TfrlError(
            f"The policy maps {expected} to actions of shape {gives.as_list()}, "
            f"but the environment has {found} and {list(action_shape)}. Choose another --env."
        )


def resize(images: tf.Tensor, size: Sequence[int]) -> tf.Tensor:
    """What the environment does with Pillow while training. TensorFlow's own version does not convert to TFLite."""
    x = tf.transpose(tf.cast(images, tf.float32), [0, 3, 1, 2])
    for side in reversed(size):  # The width, and then the height. Each pass swaps the two.
        shape = tf.shape(x)
        lines = tf.matmul(tf.reshape(x, [-1, shape[3]]), _triangle_filter(shape[3], side))
        x = tf.transpose(tf.reshape(tf.floor(lines + 0.5), [-1, images.shape[3], shape[2], side]), [0, 1, 3, 2])
    return tf.cast(tf.transpose(x, [0, 2, 3, 1]), tf.uint8)


def _triangle_filter(before: tf.Tensor, after: int) -> tf.Tensor:
    """Each old pixel's share in each new one, [before, after]."""
    scale = tf.cast(before, tf.float32) / after
    distances = (tf.cast(tf.range(before), tf.float32)[:, None] + 0.5) - (tf.range(float(after)) + 0.5) * scale
    weights = tf.nn.relu(1 - tf.abs(distances) / tf.maximum(scale, 1.0))
    return weights / tf.reduce_sum(weights, axis=0)
