"""Scoring a policy in contexts that it never trained in."""

import os
from pathlib import Path
from typing import Any

from PIL import Image, ImageDraw

from tfrl import files
from tfrl.envs.contexts import BEYOND, TEST, TRAIN, Selection, Variation
from tfrl.envs.environment import Environment, episode_seed
from tfrl.errors import TfrlError
from tfrl.training.console import say
from tfrl.training.scoring import Scorer
from tfrl.training.video import picture_of

_SCENES, _SIDE, _CAPTION = 6, 160, 18  # Scenes in a row of the picture, and pixels.


def evaluate(scorer: Scorer, text: str, gif: str | os.PathLike[str] | None) -> dict[str, Any]:
    """The test return comes first, since a random policy has no gap either."""
    named, trained = Variation.parse(text), Variation.parse(scorer.config.variation)
    if not named.ranges:
        raise TfrlError("The variation is empty. Name one, such as color_hard.")
    settings = {"test": (named, TEST), "train": (trained, TRAIN)}
    if (shared := trained.restricted_to(named)).ranges:
        settings["interpolation"] = shared, TEST
    settings["extrapolation"] = named.widened_to(trained), BEYOND

    results: dict[str, dict[str, Any]] = {}
    rows: dict[str, list[Image.Image]] = {}
    for name, (variation, split) in settings.items():
        if name == "interpolation" and variation == named:
            results[name] = results["test"]
        else:
            with scorer.pool(str(variation), Selection(split, seen=frozenset(scorer.record["backgrounds"]))) as pool:
                results[name] = scorer.score(pool, gif if name == "test" else None)
                rows[name] = _scenes(pool.first)
        say(f"{name.capitalize():14}{results[name]['return_mean']:.1f} ± {results[name]['return_std']:.1f}")

    means = {name: result["return_mean"] for name, result in results.items()}
    path = scorer.directory.root / "variations" / f"{files.plain_word(text)}.png"
    return results["test"] | {
        "variation": text,
        "train_return": means["train"],
        "gap": means["train"] - means["test"],
        "interpolation_return": means.get("interpolation"),
        "extrapolation_return": means["extrapolation"],
        "training_contexts": scorer.config.contexts if trained.ranges else 1,
        "scenes": str(_draw(rows, path)) if rows["test"] else None,
    }


def _scenes(env: Environment) -> list[Image.Image]:
    scenes = []
    for episode in range(_SCENES):
        env.reset(episode_seed(0, episode, evaluation=True))
        if (picture := picture_of(env)) is None:
            break
        scenes.append(Image.fromarray(picture).resize((_SIDE, _SIDE)))
    return scenes


def _draw(rows: dict[str, list[Image.Image]], path: Path) -> Path:
    sheet = Image.new("RGB", (_SCENES * _SIDE, len(rows) * (_SIDE + _CAPTION)), "white")
    for row, (name, scenes) in enumerate(rows.items()):
        top = row * (_SIDE + _CAPTION)
        ImageDraw.Draw(sheet).text((4, top + 3), name.capitalize(), "black")
        for column, scene in enumerate(scenes):
            sheet.paste(scene, (column * _SIDE, top + _CAPTION))
    path.parent.mkdir(exist_ok=True)
    with files.new_file(path) as draft:
        sheet.save(draft, "PNG")
    return path
