"""The statistics of Agarwal et al. (arXiv 2108.13264), on scores [runs, tasks].

rliable gives the estimates and draws the stratified resamples. It would then evaluate them one by one, which takes
minutes for a large study, so here all are evaluated at once.
"""

import functools
from typing import NamedTuple

import numpy as np
from rliable import library, metrics
from scipy.stats import trim_mean

RESAMPLES = 2000


class Estimate(NamedTuple):
    """A value or an array of them, with the 95% percentile interval. With one run a task that is not a number."""

    value: np.ndarray
    low: np.ndarray
    high: np.ndarray


def aggregates(scores: np.ndarray) -> dict[str, Estimate]:
    drawn = scores.ravel()[_resamples(*scores.shape)]
    task_means = drawn.mean(axis=1)
    return {
        "IQM": _estimate(metrics.aggregate_iqm(scores), _iqm(drawn), scores),
        "Median": _estimate(metrics.aggregate_median(scores), np.median(task_means, axis=1), scores),
        "Mean": _estimate(metrics.aggregate_mean(scores), task_means.mean(axis=1), scores),
    }


def iqm_curve(scores: np.ndarray) -> Estimate:
    """Of scores [runs, tasks, points]."""
    points, resamples = np.moveaxis(scores, 2, 0), _resamples(*scores.shape[:2])
    drawn = np.transpose([_iqm(point.ravel()[resamples]) for point in points])
    return _estimate([metrics.aggregate_iqm(point) for point in points], drawn, scores)


def mean_curve(returns: np.ndarray) -> Estimate:
    """Of one task's returns [runs, points]."""
    return _estimate(returns.mean(axis=0), _shares(len(returns), 1)[..., 0] @ returns, returns)


def profile(scores: np.ndarray, thresholds: np.ndarray) -> Estimate:
    """The share of runs above each threshold."""
    drawn = _shares(*scores.shape).reshape(RESAMPLES, -1) @ (scores.reshape(-1, 1) > thresholds) / scores.shape[1]
    return _estimate(library.score_distributions(scores, thresholds), drawn, scores)


def improvement(x: np.ndarray, y: np.ndarray) -> Estimate:
    """The chance that a run of x beats one of y on a random task. The two are resampled independently."""
    wins = (np.sign(x.T[:, :, None] - y.T[:, None]) + 1) / 2  # [tasks, x's runs, y's runs]
    of_x, of_y = np.moveaxis(_shares(*x.shape), 2, 0), np.moveaxis(_shares(*y.shape, stream=1), 2, 0)
    return _estimate(metrics.probability_of_improvement(x, y), ((of_x @ wins) * of_y).sum(axis=2).mean(axis=0), x, y)


def _iqm(drawn: np.ndarray) -> np.ndarray:
    return trim_mean(drawn.reshape(RESAMPLES, -1), 0.25, axis=1)


def _estimate(value: object, drawn: np.ndarray, *samples: np.ndarray) -> Estimate:
    bounds = np.percentile(drawn, [2.5, 97.5], axis=0)
    return Estimate(np.asarray(value), *(bounds if min(map(len, samples)) > 1 else bounds * np.nan))


@functools.lru_cache(64)
def _resamples(runs: int, tasks: int, stream: int = 0) -> np.ndarray:
    """Flat indices into the scores, [resamples, runs, tasks]. A report repeats exactly."""
    bootstrap, state = library.StratifiedBootstrap(np.arange(runs * tasks).reshape(runs, tasks)), np.random.get_state()
    try:
        np.random.seed(stream)  # rliable draws from NumPy's global generator, whatever it is given.
        return np.array([arguments[0] for arguments, _ in bootstrap.bootstrap(RESAMPLES)])
    finally:
        np.random.set_state(state)


@functools.lru_cache(64)
def _shares(runs: int, tasks: int, stream: int = 0) -> np.ndarray:
    """Each run's share of its task in each resample, [resamples, runs, tasks]."""
    size = runs * tasks
    cells = _resamples(runs, tasks, stream).reshape(RESAMPLES, size) + size * np.arange(RESAMPLES)[:, None]
    return np.bincount(cells.ravel(), minlength=RESAMPLES * size).reshape(RESAMPLES, runs, tasks) / runs
