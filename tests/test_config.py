import contextlib
import functools

import gin
import gpu_kernels
import numpy as np
import pytest
import tensorflow as tf
from toys import TINY

import tfrl
from tfrl import TfrlError, cli, config, device
from tfrl.agents.curl import Curl
from tfrl.envs.environment import EnvironmentConfig
from tfrl.session import make_trainer
from tfrl.training.meta import MetaTrainer
from tfrl.training.off_policy import OffPolicyTrainer
from tfrl.training.run import Run

# Every config is lowered to XLA. Only these are also run, because making machine code takes most of the time.
ALSO_RUN = {"curl_small.gin", "drq_atari.gin", "fb_small.gin", "ppo.gin", "reptile.gin", "sac.gin", "pretrain.gin"}


@pytest.mark.parametrize("name", sorted({path.name for path in config.SHIPPED.glob("*.gin")} - {"random.gin"}))
def test_shipped_configs_compile_for_xla_with_only_kernels_that_a_gpu_has(name, monkeypatch, tmp_path):
    monkeypatch.setattr(device, "has_gpu", lambda: True)  # So the programs are those that a GPU would get.
    small = ["Replay.batch_size = 2", "Replay.capacity = 50", "Networks.hidden_sizes = (8,)", "Trunk.features = 4"]
    small += ["Replay.mirror = True", "Schedule.random_steps = 24", "Rollout.steps = 4", "Spr.filters = 8"]
    small += [
        "ZeroShotNetworks.hidden = 8",
        "ZeroShotNetworks.precision = 'bfloat16'",
        "Dataset.batch_size = 4",
        "Rnd.hidden_sizes = (8,)",
    ]
    if name.startswith(("fb", "sf", "td3")):
        widths = {"observation": 24, "action": 6, "discount": 1, "physics": 18}
        np.savez(tmp_path / "walker.npz", **{n: np.random.default_rng(0).random((9, w)) for n, w in widths.items()})
        small.append(f"Run.dataset = {str(tmp_path)!r}")
    before = []
    if name == "pretrain.gin":
        shapes = {"observation": (48, 48, 9), "action": (1,), "discount": (1,)}
        np.savez(tmp_path / "a.npz", **{n: np.ones((9, *shape), np.uint8) for n, shape in shapes.items()})
        before, small = (
            ["curl_small.gin"],
            [*small, f"Run.dataset = {str(tmp_path)!r}", "Environment.image_size = 48", "Crop.size = 44"],
        )
    small += ["Reptile.episodes = 1", "Adaptation.warm_up = 123", "Spr.steps = 2", "Rollout.envs = 2"]
    config.Config([*before, name], [*small, "ResidualEncoder.filters = (8, 8, 8)", "Networks.precision = 'bfloat16'"])
    with contextlib.ExitStack() as cleanup:
        trainer = make_trainer(Run(), cleanup)
        if name == "curl_small.gin":  # It has every kind of layer, and QR is slow to compile.
            device.program(trainer.agent.draw_weights, [])()
        if isinstance(trainer, OffPolicyTrainer):
            programs = trainer.learner.act_program, trainer.learner.update_program, trainer.replay.insert_program
            step = functools.partial(trainer.collector.advance, trainer.learner, trainer.schedule)
        elif isinstance(trainer, MetaTrainer):
            programs, step = [trainer.learner.update_program], trainer.step
        else:
            programs, step = [trainer.update_program], trainer.step
        if name in ALSO_RUN:
            while trainer.agent.train_step_counter < 2:
                step()
            assert trainer.take_metrics()["curl/loss" if before else "critic/loss"] != 0
        for compiled in programs:
            zeros = [tf.zeros([1 if n is None else n for n in s.shape], s.dtype) for s in compiled.input_signature]
            assert compiled.experimental_get_compiler_ir(*zeros)(stage="hlo_serialized")
            assert compiled.experimental_get_tracing_count() == 1
            assert not gpu_kernels.lacking(compiled.get_concrete_function(), compiled=True)
        spec = tf.nest.map_structure(lambda s: tf.TensorSpec([None, *s.shape], s.dtype), trainer.agent.time_step_spec)
        exported = tf.function(trainer.agent.policy.act).get_concrete_function(spec.observation)
        assert not gpu_kernels.lacking(exported, compiled=False)


def test_the_check_of_kernels_finds_what_a_gpu_lacks():
    device.start(pixels=True)
    count = tf.Variable(0, dtype=tf.int32)
    faulty = tf.function(lambda: tf.strings.as_string(count.assign_add(1))).get_concrete_function()
    assert {("AsString", "int32"), ("AssignVariableOp", "int32")} <= gpu_kernels.lacking(faulty, compiled=True)


def test_a_game_is_matched_however_it_is_spelt():
    config.Config(["curl_atari.gin"], ["Run.env = 'atari:PrivateEye'"])
    assert Curl().weight == 0.05


@pytest.mark.parametrize(
    ("task", "repeat"), [("cartpole-swingup", 8), ("finger-spin", 2), ("walker-walk", 2), ("ball_in_cup-catch", 4)]
)
def test_the_action_repeat_follows_the_task(task, repeat):
    config.Config(["drq.gin"], [f"Run.env = 'dmc:{task}'"])
    assert EnvironmentConfig().action_repeat == repeat


def test_the_operative_config_keeps_each_tasks_settings(tmp_path):
    config.Config(["drq.gin"], ["Run.env = 'dmc:cheetah-run'"])
    before = Run().env, EnvironmentConfig()
    (tmp_path / "operative.gin").write_text(gin.operative_config_str())
    config.Config([tmp_path / "operative.gin"])
    assert (Run().env, EnvironmentConfig()) == before


def test_the_task_may_come_from_a_macro():
    config.Config(["drq.gin"], ["task = 'dmc:cheetah-run'", "Run.env = %task"])
    assert EnvironmentConfig().action_repeat == 4


def test_files_as_people_save_them(tmp_path):
    folder = tmp_path / "mes expériences"
    folder.mkdir()
    (folder / "base.gin").write_bytes("\ufeff# Réglages\r\ninclude 'drq.gin'\r\nRun.seed = 7\r\n".encode())
    (folder / "drq.gin").write_text("include 'drq.gin'\nEnvironment.image_size = 64")
    config.Config([folder / "base.gin"])
    assert (Run().seed, EnvironmentConfig().image_size, EnvironmentConfig().frame_stack) == (7, 64, 3)


def test_an_include_cycle_is_named(tmp_path):
    (tmp_path / "a.gin").write_text("include 'b.gin'")
    (tmp_path / "b.gin").write_text("include 'a.gin'")
    with pytest.raises(TfrlError, match=r"a\.gin -> .*b\.gin -> .*a\.gin"):
        config.Config([tmp_path / "a.gin"])


@pytest.mark.parametrize(
    ("binding", "cause"),
    [
        ("Replay.batch_sise = 8", "Did you mean Replay.batch_size"),
        ("Repley.batch_size = 8", "Did you mean Replay.batch_size"),
        ("Views.augmentations = [@Shfit()]", "Shfit"),
        ("Views.augmentations = [@Shift]", "with the parentheses"),
        ("Networks.precision = float32", "needs quotes"),
        ("Networks.hidden_sizes = (3,", "never closed"),
        ("Replay.capacity = 1e5", "whole number"),
        ("Replay.capacity = %missing", "missing"),
        ("Learning.discount = 1.5", "from 0 to 1"),
        ("Learning.n_step = 60", "random_steps must be a whole number of at least 60"),
        ("Learning.objectives = [@Curl()]", "no image"),
        ("Crop.size = 10", "Nothing in this run uses"),
        ("typo/Replay.batch_size = 8", "typo/Replay.batch_size"),
        ("batch_size = 8", "%batch_size"),
        ("Run.env = 'py:toys:Choice'", "continuous actions"),
        ("Run.agent = @Rainbow", "needs one discrete action"),
        ("Replay.priorities = @Prioritized", "with the parentheses"),
        ("include 'dqr.gin'", "The shipped ones are"),
    ],
)
def test_a_mistake_is_named_and_leaves_nothing_behind(tmp_path, binding, cause):
    with pytest.raises(TfrlError, match=cause):
        tfrl.train("sac.gin", root_dir=tmp_path / "run", gin_bindings=[*TINY, "Run.env = 'py:toys:Sides'", binding])
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "names no agent"),
        ("include 'sac.gin'\nSac.temperature = -1", "Sac.temperature must"),
        ("include 'sac.gin'\nReplay.batch_size = 0", "Replay.batch_size must"),
    ],
)
def test_the_command_line_gives_a_refused_setting_one_line(tmp_path, capsys, text, cause):
    (tmp_path / "mine.gin").write_text(text)
    assert cli.main(["train", f"--gin_file={tmp_path / 'mine.gin'}", f"--root_dir={tmp_path / 'run'}"]) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert line.startswith("Error: ")
    assert cause in line
