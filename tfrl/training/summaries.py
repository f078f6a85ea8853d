"""What a run shows in TensorBoard. Steps are simulator steps."""

import textwrap
from collections.abc import Mapping
from pathlib import Path

import numpy as np
import tensorflow as tf

from tfrl.augment.base import Views
from tfrl.batch import Observation
from tfrl.envs.observer import Frame
from tfrl.rng import Rng
from tfrl.training.video import Video, as_rgb

_SHOWN_VIEWS = 7


class Summaries:
    def __init__(self, folder: Path) -> None:
        self._writer = tf.summary.create_file_writer(str(folder), max_queue=1000, flush_millis=10_000)

    def scalars(self, step: int, values: Mapping[str, float]) -> None:
        self._write(step, [{"tag": name, "simple_value": value} for name, value in values.items()])

    def config(self, step: int, text: str) -> None:
        with self._writer.as_default():
            # TensorBoard reads Markdown, where indented lines stay as they are.
            tf.summary.text("config", textwrap.indent(text, "    "), step)

    def video(self, step: int, video: Video) -> None:
        if video.frames:
            width, height = video.frames[0].size
            image = {"height": height, "width": width, "encoded_image_string": video.gif()}
            self._write(step, [{"tag": "eval/video", "image": image}])

    def views(self, step: int, views: Views, observation: Observation, frame: Frame) -> None:
        """For each camera: what the policy sees, then views that the learner might see."""
        rng = Rng(step)
        batch = tf.nest.map_structure(lambda x: tf.constant(np.stack([x] * _SHOWN_VIEWS)), observation)
        acting, drawn = tf.nest.flatten(views.acting(batch, rng.split)), tf.nest.flatten(views.draw(batch, rng))
        for (name, newest), fixed, random in zip(frame.items(), acting, drawn, strict=True):
            if newest.ndim == 3:
                strip = np.concatenate([fixed[0], *random], axis=1)[..., -newest.shape[-1] :]
                with self._writer.as_default():
                    tf.summary.image(f"views/{name}", as_rgb(strip.clip(0, 255).astype(np.uint8))[None], step)

    def flush(self) -> None:
        self._writer.flush()

    def close(self) -> None:
        self._writer.close()

    def _write(self, step: int, values: list[dict]) -> None:
        with self._writer.as_default():
            tf.summary.experimental.write_raw_pb(tf.compat.v1.Summary(value=values).SerializeToString(), step)
