"""Two replicas, on logical devices, against one."""

import contextlib

import numpy as np
import pytest
from toys import TINY, TINY_PIXELS

import tfrl
from tfrl import TfrlError, config
from tfrl.session import make_trainer
from tfrl.training.run import Run

PIXELS = [*TINY_PIXELS, "Networks.precision = 'float32'", "Run.env = 'py:toys:Robot'"]
CASES = {
    "curl": ("curl.gin", [*PIXELS, "Crop.size = 14"]),
    "drqv2_with_svea_and_resets": (
        "drqv2.gin",
        [*PIXELS, "Views.strong = [@RandomConvolution()]", "Learning.resets = @Resets()", "Resets.period = 3"],
    ),
    "spr_with_priorities_and_noisy_layers": (
        "spr.gin",
        [*PIXELS, "Run.env = 'py:toys:Doors'", "Encoder.kernel_size = 3", "Spr.filters = 8", "Spr.steps = 2"],
    ),
    "rnd": ("rnd_small.gin", [*TINY, "Run.env = 'py:toys:Corridor'"]),
}


def after_four_updates(gin_file, bindings):
    # A large epsilon keeps Adam from blowing up rounding errors, and from hiding a gradient of the wrong scale.
    smooth = [
        "Learning.adam_epsilon = 0.1",
        "Learning.rate = 0.02",
        "Schedule.updates_per_step = 1",
        "Replay.capacity = 99",
    ]
    config.Config([gin_file], [*bindings, *smooth])
    with contextlib.ExitStack() as cleanup:
        trainer = make_trainer(Run(), cleanup)
        learner = trainer.learner
        while trainer.agent.train_step_counter < 4:
            trainer.collector.advance(learner, trainer.schedule)
        logged = {
            trainer.agent.__dict__.get(name, trainer.agent.last_reset).ref() for name in ("actor_loss", "entropy")
        }
        copies = [agent.variables for agent in learner._replicas.agents] if learner._replicas else []
        for first, second in zip(*copies, strict=True):
            assert first.device != second.device
            if first.dtype.is_floating and first.ref() not in logged:
                np.testing.assert_array_equal(first, second)
        return [v.numpy() for v in learner.variables if v.ref() not in logged], learner.metrics.take()


@pytest.mark.parametrize("case", CASES)
def test_an_update_on_two_replicas_equals_that_on_one(case):
    gin_file, bindings = CASES[case]
    (one, one_logs), (two, two_logs) = (
        after_four_updates(gin_file, [*bindings, f"Run.replicas = {n}"]) for n in (1, 2)
    )
    for alone, shared in zip(one, two, strict=True):
        np.testing.assert_allclose(shared, alone, rtol=1e-3, atol=2e-5)
    one_logs.pop("spr/spread", None)  # Each replica measures its own share's.
    assert one_logs == pytest.approx({name: two_logs[name] for name in one_logs}, rel=1e-3, abs=1e-5)


def test_a_run_learns_and_resumes_on_another_number_of_replicas(tmp_path):
    bindings = [
        *TINY,
        "Sac.temperature = 0.1",
        "Learning.discount = 0.5",
        "Learning.rate = 3e-3",
        "Learning.actor_rate = 3e-3",
    ]
    for steps, replicas in ((100, 1), (600, 2)):
        more = [f"Run.replicas = {replicas}"]
        result = tfrl.train(
            "sac.gin", env="py:toys:Sides", env_steps=steps, root_dir=tmp_path, gin_bindings=bindings + more
        )
    assert result["return_mean"] > 7


@pytest.mark.parametrize(
    ("gin_file", "bindings", "cause"),
    [
        ("sac.gin", ["Run.replicas = 3"], "sees 0 GPUs"),
        ("sac.gin", ["Run.replicas = 2", "Replay.batch_size = 3"], "multiple of Run.replicas"),
        ("ppo.gin", ["Run.replicas = 2"], "for off-policy agents"),
    ],
)
def test_what_cannot_be_shared_out_is_refused(tmp_path, gin_file, bindings, cause):
    with pytest.raises(TfrlError, match=cause):
        tfrl.train(gin_file, env="py:toys:Sides", root_dir=tmp_path, gin_bindings=bindings)
