import contextlib
import socket

import numpy as np
import psutil
import pytest
import reverb
import tensorflow as tf
from dm_env import specs
from hypothesis import given
from hypothesis import strategies as st

from tfrl import TfrlError, device
from tfrl.batch import Horizon
from tfrl.replay import journal
from tfrl.replay.items import NAME
from tfrl.replay.mirror import Mirror
from tfrl.replay.replay import Replay, ReplayConfig
from tfrl.replay.rows import as_bytes, row_dtype
from tfrl.replay.table import Table
from tfrl.replay.windows import Windows
from tfrl.rng import Rng

ROW = row_dtype(
    {"camera": specs.Array((1, 1, 1), np.uint8), "joints": specs.Array((1,), np.float32)}, specs.Array((1,), np.float32)
)
EPISODES = st.lists(st.tuples(st.integers(0, 7), st.booleans()), min_size=1, max_size=8)


def make_rows(episodes):
    """Rows for episodes given as (steps, terminates). Every value in a row is the row's number."""
    ends = [(age, float(not (terminal and age == steps))) for steps, terminal in episodes for age in range(steps + 1)]
    return np.array([(age, i, discount, i, i, i) for i, (age, discount) in enumerate(ends)], ROW)


def expected_transitions(rows, windows, oldest=0):
    """The plain way: whole stacks for each episode, then a loop over each transition's steps."""
    stacks, found = [], []
    for i, row in enumerate(rows):
        stacks.append([i] * windows.frame_stack if row["age"] == 0 else [*stacks[-1][1:], i])
    for i in range(oldest + windows.frame_stack if oldest else 0, len(rows) - windows.ahead + 1):
        reward, discount, end = 0.0, 1.0, i
        while end < i + windows.ahead and rows[end]["age"] > 0:
            reward, discount, end = reward + discount * end, discount * 0.5 * rows[end]["discount"], end + 1
        if end > i:
            found.append([*stacks[i - 1], i, reward, discount, *stacks[end - 1]])
    return found


def listed(batch):
    for observation in (batch.observation, batch.next_observation):
        np.testing.assert_array_equal(observation["camera"][:, 0, 0], observation["joints"])
    columns = batch.observation["joints"], batch.action, batch.reward, batch.discount, batch.next_observation["joints"]
    return np.column_stack(columns).tolist()


@given(EPISODES, st.integers(1, 4), st.integers(1, 4), st.integers(16, 30), st.integers(1, 9))
def test_windows_never_cross_an_episode_or_the_seam(episodes, stack, n_step, capacity, block):
    rows, windows = make_rows([(5, False), *episodes]), Windows(ROW, stack, n_step)
    mirror = Mirror(windows, capacity)
    for start in range(0, len(rows), block):
        mirror.insert(tf.constant(as_bytes(rows[start : start + block])))
    expected = expected_transitions(rows, windows, max(len(rows) - capacity, 0))
    transitions = tf.range(*mirror.span())
    assert (
        listed(mirror.batch(mirror.rows_of(transitions), Horizon(n_step, 0.5))) if len(transitions) else []
    ) == expected


def test_sampling_is_uniform_over_transitions():
    mirror = Mirror(Windows(ROW, 3, 1), 50)
    mirror.insert(tf.constant(as_bytes(make_rows([(1, True), (1, False), (8, False)]))))
    _, counts = np.unique(mirror.draw(10_000, Rng(0)), return_counts=True)
    np.testing.assert_allclose(counts, [1000] * 10, rtol=0.12)


@pytest.mark.parametrize("mirrored", [True, False])
def test_the_mirror_and_the_stream_give_the_same_batches(mirrored):
    rows, windows = make_rows([(4, True), (1, False), (7, False), (2, True), (6, False)]), Windows(ROW, 3, 2)
    with contextlib.closing(Replay(windows, ReplayConfig(100, 512, mirrored))) as replay:
        replay.insert(rows)
        batch, _ = tf.function(lambda *x: replay.sample(Horizon(2, 0.5), Rng(0), *x), jit_compile=True)(*replay.fetch())
        assert sorted(set(map(tuple, listed(batch)))) == sorted(map(tuple, expected_transitions(rows, windows)))


@pytest.mark.parametrize("mirrored", [True, False])
def test_futures_stop_at_a_lost_life_or_the_end_and_stacks_start_blank(mirrored):
    rows = make_rows([(0, False), (6, False), (4, False)])
    rows["discount"][4] = 0  # A life is lost on the way to row 4, and the game goes on to row 7.
    with contextlib.closing(Replay(Windows(ROW, 3, 3, 3, True), ReplayConfig(100, 256, mirrored))) as replay:
        replay.insert(rows)
        batch, numbers = replay.sample(Horizon(2, 0.5), Rng(0), *replay.fetch())
    found = {number: i for i, number in enumerate(numbers.numpy())}
    masks = {number: batch.future.mask[:, i].numpy().tolist() for number, i in found.items()}
    assert masks == {2: [1, 1, 1], 3: [1, 1, 0], 4: [1, 0, 0], 5: [1, 1, 1], 6: [1, 1, 0], 7: [1, 0, 0]} | {
        9: [1, 1, 1],
        10: [1, 1, 1],
    }
    i = found[9]
    assert batch.observation["joints"][i].numpy().tolist() == [0, 0, 8]
    assert batch.future.observation["camera"][i::256, 0, 0].numpy().tolist() == [[0, 8, 9], [8, 9, 10], [9, 10, 11]]
    assert batch.future.action[:, i, 0].numpy().tolist() == [9, 10, 11]
    # n is 2 of the 3 steps in a window, and the rewards after a lost life do not count.
    assert [(float(batch.reward[found[n]]), float(batch.discount[found[n]])) for n in (9, 4)] == [(14, 0.25), (4, 0)]


def test_a_replay_too_large_for_the_device_streams(monkeypatch):
    monkeypatch.setattr(device, "free_bytes", lambda: 1000)
    with contextlib.closing(Replay(Windows(ROW, 1, 1), ReplayConfig(100))) as replay:
        assert replay.mirror is None


@pytest.mark.parametrize("mirror", [True, False])
def test_a_cleared_replay_gives_nothing_from_before(mirror):
    windows, old, new = Windows(ROW, 2, 2), make_rows([(30, False)]), make_rows([(4, True), (5, False)])
    old["reward"] = 1e6
    with contextlib.closing(Replay(windows, ReplayConfig(20, 200, mirror))) as replay:
        for rows in (old, new):
            replay.clear()
            replay.insert(rows)
            batch, _ = replay.sample(Horizon(2, 0.5), Rng(0), *replay.fetch())
    assert set(map(tuple, listed(batch))) == set(map(tuple, expected_transitions(new, windows)))


@pytest.fixture
def table():
    with contextlib.closing(Table(Windows(ROW, 2, 1), capacity=40, deadline_seconds=1)) as table:
        yield table


def test_any_local_client_sees_the_newest_items(table):
    table.insert(make_rows([(100, False)]))
    table.flush()
    client = reverb.Client(f"localhost:{table.server.port}")
    assert client.server_info(timeout=5)[NAME].current_size == 40
    newest = [sample.data[0][-1, : ROW.itemsize] for sample in client.sample(NAME, 500, emit_timesteps=False)]
    assert min(row.view(ROW)["age"] for row in newest) == 61


def test_the_server_listens_on_loopback_only(table):
    listeners = [c for c in psutil.Process().net_connections() if c.laddr.port == table.server.port and not c.raddr]
    assert listeners
    for listener in listeners:
        with socket.fromfd(listener.fd, listener.family, listener.type) as handle:
            assert handle.getsockopt(socket.SOL_SOCKET, socket.SO_BINDTODEVICE, 16) == b"lo\0"


def test_sampling_has_a_deadline(table):
    with pytest.raises(TfrlError, match=r"within 1 s\. It holds 0 items"):
        next(table.stream(4))


def test_writing_has_a_deadline(table):
    table.server.stop()
    with pytest.raises(TfrlError, match="accept new experience"):
        table.insert(make_rows([(100, False)]))


def test_the_journal_rewinds_forgets_and_notices_damage(tmp_path, monkeypatch):
    monkeypatch.setattr(journal, "_SEGMENT_BYTES", 5 * ROW.itemsize)
    rows, log = make_rows([(19, False)]), journal.Journal(tmp_path, ROW)
    for i in range(20):
        log.append(rows[i : i + 1])
    log.close()
    log.rewind(12)
    log.append(rows[:2])
    log.close()
    log.forget(7)
    assert np.concatenate(list(log.read(7)))["age"].tolist() == [7, 8, 9, 10, 11, 0, 1]
    log.check(5, 14)
    with pytest.raises(TfrlError, match="lacks row 4"):
        log.check(4, 14)
