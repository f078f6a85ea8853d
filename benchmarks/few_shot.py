"""Summaries over seeds of runs that exist already.

python -m benchmarks.few_shot adaptation runs/reptile/1 runs/reptile/2 runs/reptile/3
python -m benchmarks.few_shot first --reach=800 runs/fresh/1 runs/fresh/2 runs/fresh/3
"""

import argparse
import csv
from pathlib import Path

import numpy as np

from tfrl import runtime


def adaptation(roots: list[Path]) -> None:
    """Each seed counts once, by its mean over the held-out tasks."""
    runtime.prepare()
    from tfrl.experiments.adaptation import interval

    tables = [_rows(root / "adaptation/curves.csv") for root in roots]
    for start, episodes in dict.fromkeys((row["start"], row["episodes"]) for row in tables[0]):
        chosen = [
            [float(r["return_mean"]) for r in rows if (r["start"], r["episodes"]) == (start, episodes)]
            for rows in tables
        ]
        means = np.mean(chosen, axis=1)
        print(start, episodes, f"{means.mean():.0f}", "({:.0f} to {:.0f})".format(*interval(means)), means.round())


def first(roots: list[Path], reach: float) -> None:
    """The first evaluation at or above a return, for each seed and for their mean."""
    tables = [_rows(root / "eval.csv") for root in roots]
    steps = [int(row["env_steps"]) for row in tables[0]]
    curves = np.array([[float(row["return_mean"]) for row in rows] for rows in tables])
    for name, curve in (*zip(roots, curves, strict=True), ("mean", curves.mean(axis=0))):
        reached = next((step for step, value in zip(steps, curve, strict=True) if value >= reach), None)
        print(name, reached, curve.round().astype(int).tolist())


def _rows(path: Path) -> list[dict[str, str]]:
    with path.open() as file:
        return list(csv.DictReader(file))


def main() -> None:
    flags = argparse.ArgumentParser(description=__doc__)
    flags.add_argument("part", choices=("adaptation", "first"))
    flags.add_argument("root_dirs", nargs="+", type=Path)
    flags.add_argument("--reach", type=float, default=800)
    options = flags.parse_args()
    if options.part == "adaptation":
        adaptation(options.root_dirs)
    else:
        first(options.root_dirs, options.reach)


if __name__ == "__main__":
    main()
