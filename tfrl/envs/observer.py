"""Turning what an environment shows into what an agent takes: uint8 images and float32 vectors."""

import math
from typing import Any

import numpy as np
import tree
from dm_env import specs
from PIL import Image

from tfrl import renderer
from tfrl.envs.control import ControlSource
from tfrl.envs.sources import Source
from tfrl.errors import TfrlError

Frame = dict[str, np.ndarray]  # One moment's observation, by entry name.
BARE = "observation"  # The name of an observation that is a single array.
_MOST_CHOICES = 4096  # An integer with more values is taken for a quantity.


class Observer:
    """Picks, checks and converts the entries of a source's observation.

    From pixels it keeps every entry. If none is an image, it takes the rendered scene alone.
    From states it keeps the entries that are not images.
    """

    def __init__(self, source: Source, pixels: bool | str, image_size: int) -> None:
        self._source, self._image_size = source, image_size
        declared = {_name(path): (path, spec) for path, spec in tree.flatten_with_path(source.observation_spec)}
        images = {name for name, (_, spec) in declared.items() if _is_image(spec)}
        pixels = bool(images) if pixels == "auto" else pixels
        self.renders = pixels and not images
        if self.renders:
            if isinstance(source, ControlSource):
                renderer.require()
            self._entries = {}
            self.spec = {BARE: specs.Array((image_size, image_size, 3), np.uint8)}
        else:
            self._entries = {name: entry for name, entry in sorted(declared.items()) if pixels or name not in images}
            self.spec = {name: self._converted_spec(name, spec) for name, (_, spec) in self._entries.items()}
        if not self.spec:
            raise TfrlError("The environment shows only images. Use a pixel config, such as sac_pixels.gin.")
        self._choices = {name: _choices(spec) for name, (_, spec) in self._entries.items()}
        self._images = images
        # The cameras whose frames are resized, which the export must be able to do too.
        self.resized = [n for n in sorted(images) if pixels and declared[n][1].shape[:2] != (image_size, image_size)]

    def __call__(self) -> Frame:
        if self.renders:
            scene = self._source.render(self._image_size)
            if scene is None:
                raise TfrlError(
                    "This config learns from pixels, but the environment has no uint8 image in its observation and "
                    "does not render 'rgb_array' frames. Give it a camera, or use a state config such as sac.gin."
                )
            return {BARE: self._resize(scene)}
        observation = self._source.observe()
        return {name: self._convert(name, observation, *entry) for name, entry in self._entries.items()}

    def _converted_spec(self, name: str, spec: Any) -> specs.Array:
        shape = tuple(spec.shape)
        if _is_image(spec) and shape[2:] in ((), (1,), (3,), (4,)):
            return specs.Array((self._image_size, self._image_size, *(shape[2:] or (1,))), np.uint8)
        if len(shape) >= 3:
            raise TfrlError(
                f"{name} is {np.dtype(spec.dtype)} {list(shape)}. An image must be uint8 [height, width, channels], "
                "with 1, 3 or 4 channels. Convert it, or flatten it if it is no image."
            )
        return specs.Array((len(_choices(spec)) or int(np.prod(shape)),), np.float32)

    def _convert(self, name: str, observation: Any, path: tuple[Any, ...], spec: Any) -> np.ndarray:
        try:
            for key in path:
                observation = getattr(observation, key) if hasattr(observation, "_fields") else observation[key]
        except (LookupError, TypeError) as error:
            raise TfrlError(f"The environment broke its spec: its observation has no entry {name!r}.") from error
        value = np.asarray(observation)
        image = name in self._images
        if value.shape != tuple(spec.shape) or (value.dtype != np.uint8 if image else value.dtype.kind not in "biuf"):
            raise TfrlError(
                f"The environment broke its spec: {name} should be {np.dtype(spec.dtype)} {list(spec.shape)}, "
                f"and is {value.dtype} {list(value.shape)}."
            )
        if image:
            return self._resize(np.atleast_3d(value))
        if choices := self._choices[name]:
            if int(value) not in choices:
                raise TfrlError(f"The environment broke its spec: {name} should be in {choices}, and is {value}.")
            value = np.arange(choices.start, choices.stop) == value
        vector = value.astype(np.float32).ravel()
        if not all_finite(vector):
            raise TfrlError(f"The environment returned a non-finite {name}: {vector}.")
        return vector

    def _resize(self, image: np.ndarray) -> np.ndarray:
        size = (self._image_size, self._image_size)
        if image.shape[:2] == size:
            return image.copy()  # The environment may draw its next frame into the same array.
        # Channel by channel, since Pillow would take a fourth one, such as depth, for transparency.
        planes = [Image.fromarray(plane).resize(size, Image.Resampling.BILINEAR) for plane in np.moveaxis(image, 2, 0)]
        return np.stack([np.asarray(plane) for plane in planes], axis=-1)


def all_finite(x: np.ndarray) -> bool:
    # For a small array this takes a third of the time of NumPy's own test, and it runs at every step.
    return all(map(math.isfinite, x.ravel().tolist())) if x.size <= 32 else bool(np.isfinite(x).all())


def _name(path: tuple[Any, ...]) -> str:
    return "_".join(map(str, path)) or BARE


def _choices(spec: Any) -> range:
    """The values of an entry that names one of several things, and is shown one-hot. Empty for any other entry."""
    named = not spec.shape and np.dtype(spec.dtype).kind in "iu" and hasattr(spec, "minimum")
    choices = range(int(spec.minimum), int(spec.maximum) + 1) if named else range(0)
    return range(0) if choices[_MOST_CHOICES:] else choices


def _is_image(spec: Any) -> bool:
    return np.dtype(spec.dtype) == np.uint8 and len(spec.shape) in (2, 3)
