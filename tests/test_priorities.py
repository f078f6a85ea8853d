import contextlib

import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st
from test_learning import C51, DISCRETE, PLAIN, SPR
from test_replay import EPISODES, ROW, expected_transitions, make_rows
from test_runs import weights

import tfrl
from tfrl.batch import Horizon
from tfrl.replay.priorities import Priorities, Prioritized
from tfrl.replay.replay import Replay, ReplayConfig
from tfrl.replay.windows import Windows
from tfrl.rng import Rng

ROWS, ERRORS = tf.constant([1, 2, 3, 4], tf.int64), tf.constant([1.0, 4.0, 9.0, 16.0])


def test_importance_weights_by_hand():
    priorities = Priorities(Prioritized(0.5, first_beta=0.5), Windows(ROW, 1, 1), 10, planned_updates=2)
    priorities.insert(tf.range(5, dtype=tf.int64))
    np.testing.assert_allclose(priorities.weights(tf.constant([1.0, 4.0, 16.0])), [1, 0.5, 0.25])
    # P = (1, 2, 3, 4) / 10. Halfway β is 0.75, and (4 P)^-β over its largest is (1, 2^-β, 3^-β, 4^-β).
    found = priorities.weights(priorities.update(ROWS, ERRORS))
    np.testing.assert_allclose(found, [1, 0.594604, 0.438691, 0.353553], rtol=1e-5)
    for _ in range(3):
        np.testing.assert_allclose(priorities.weights(priorities.update(ROWS, ERRORS)), [1, 1 / 2, 1 / 3, 1 / 4], 1e-6)


@given(EPISODES, st.integers(1, 4), st.integers(1, 4), st.integers(16, 30), st.integers(1, 9))
def test_exactly_the_whole_windows_are_drawn(episodes, stack, ahead, capacity, block):
    rows, windows = make_rows([(5, False), *episodes]), Windows(ROW, stack, ahead)
    priorities = Priorities(Prioritized(), windows, capacity, 1)
    for start in range(0, len(rows), block):
        priorities.insert(tf.constant(rows["age"][start : start + block]))
    expected = {found[stack] for found in expected_transitions(rows, windows, max(len(rows) - capacity, 0))}
    assert set(priorities.draw(1000, Rng(0))[0].numpy()) == expected


def shares(replay):
    for _ in range(6):  # Reverb drew the first few ahead of time.
        fetched = replay.fetch()
    batch, rows = replay.sample(Horizon(1, 0.5), Rng(0), *fetched)
    np.testing.assert_array_equal(batch.action[:, 0], rows)
    np.testing.assert_allclose(batch.weight, np.minimum(rows, 4) ** -1.0, rtol=1e-5)
    return np.bincount(rows, minlength=6)[1:] / len(rows)


@pytest.mark.parametrize("mirrored", [True, False])
def test_draws_follow_the_errors_and_survive_a_refill(tmp_path, mirrored):
    def opened():
        return contextlib.closing(Replay(Windows(ROW, 1, 1), ReplayConfig(10, 2000, mirrored, Prioritized())))

    rows, expected = make_rows([(5, False)]), np.array([1, 2, 3, 4, 4]) / 14
    with opened() as replay:
        replay.insert(rows[:5])
        _, drawn = replay.sample(Horizon(1, 0.5), Rng(0), *replay.fetch())
        replay.report(*replay.record(drawn, tf.cast(drawn, tf.float32) ** 2))
        replay.insert(rows[5:])  # It gets the highest priority so far.
        replay.table.flush()
        np.testing.assert_allclose(shares(replay), expected, atol=0.05)
        saved = tf.train.Checkpoint(replay.priorities).write(tmp_path / "saved")
    with opened() as replay:
        tf.train.Checkpoint(replay.priorities).read(saved)
        replay.refill(0, [rows[:2], rows[2:]])
        np.testing.assert_allclose(shares(replay), expected, atol=0.05)


def test_a_prioritised_run_resumes_to_the_same_weights_after_its_replay_has_wrapped(tmp_path):
    bindings = [*DISCRETE, *PLAIN, *C51, *SPR, "Replay.capacity = 70", "Prioritized.first_beta = 1"]
    for name, budgets in {"whole": [160], "resumed": [125, 160]}.items():
        for env_steps in budgets:
            tfrl.train("spr.gin", env_steps=env_steps, root_dir=tmp_path / name, gin_bindings=bindings)
    whole = weights(tmp_path / "whole")
    assert len(set(next(value for name, value in whole.items() if name.startswith("priorities/values")))) > 50
    assert whole == weights(tmp_path / "resumed")
