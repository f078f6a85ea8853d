"""Redraw docs/images: for each augmentation, what the policy sees and then five random views."""

from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw

from tfrl import runtime


def main() -> None:
    runtime.prepare()
    import tensorflow as tf

    from tfrl.augment import geometric, photometric, states
    from tfrl.envs.environment import Environment, EnvironmentConfig
    from tfrl.rng import Rng

    env = Environment("dmc:walker-walk", EnvironmentConfig(pixels=True, image_size=100))
    env.reset(3)
    images, vectors = np.stack([env.observation] * 5), np.tile(np.sin(np.arange(12, dtype=np.float32)), (5, 1))
    env.close()
    shown = [
        *(geometric.Shift(8), geometric.Crop(), geometric.Translate(120), geometric.Window(), geometric.Cutout()),
        *(geometric.ColorCutout(), geometric.Flip(0.5), geometric.Rotate(0.7), photometric.Intensity(0.2)),
        *(photometric.Grayscale(0.5), photometric.RandomConvolution(), photometric.ColorJitter()),
        photometric.Overlay(),
        *(states.AmplitudeScaling(0.4, 1.6), states.GaussianNoise(0.3)),
    ]
    folder = Path(__file__).parent / "images"
    folder.mkdir(exist_ok=True)
    for augmentation in shown:
        x, draw = (tf.constant(images), _picture) if augmentation.rank == 4 else (tf.constant(vectors), _bars)
        tiles = [draw(view.numpy()) for view in [augmentation.acting(x)[0], *augmentation(x, Rng(2))]]
        strip = np.hstack([np.pad(tile, [(0, 0), (0, 4), (0, 0)], constant_values=255) for tile in tiles])
        Image.fromarray(strip).save(folder / f"{type(augmentation).__name__}.jpg", quality=88)


def _picture(view: np.ndarray) -> np.ndarray:
    if view.min() < 0:  # A random convolution leaves the range of pixels.
        view = 255 * (view - view.min()) / np.ptp(view)
    return view.clip(0, 255).astype(np.uint8)


def _bars(vector: np.ndarray) -> np.ndarray:
    picture = Image.new("RGB", (100, 100), "#eef2f6")
    for i, value in enumerate(vector):
        ImageDraw.Draw(picture).line([(6 + 8 * i, 50), (6 + 8 * i, 50 - 30 * value)], "#2a5d8f", width=6)
    return np.asarray(picture)


if __name__ == "__main__":
    main()
