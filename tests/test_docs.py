"""Each page's commands, Python and gin run in order in one folder, with tiny networks, budgets and episodes."""

import importlib.util
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import gin
import pytest
from test_runs import ROOT

from tfrl import cli, config
from tfrl.envs import pool
from tfrl.envs.environment import Environment
from tfrl.experiments import job, plan
from tfrl.training import evaluation

PAGES = sorted(str(path.relative_to(ROOT)) for path in [ROOT / "README.md", *ROOT.glob("docs/**/*.md")])
BLOCKS = {page: re.findall(r"^```(\w*)\n(.*?)^```", (ROOT / page).read_text(), re.S | re.M) for page in PAGES}
SHRINK = """
Run.env_steps = 240
Run.eval_episodes = 1
Run.small_preset = None
Environment.fast_rendering = True
Networks.hidden_sizes = (8,)
ResidualEncoder.filters = (8, 8, 8)
Replay.batch_size = 2
Spr.steps = 1
Spr.filters = 8
Schedule.random_steps = 24
Schedule.updates_per_step = 0.02
Rollout.envs = 1
Rollout.steps = 16
Ppo.minibatch_size = 8
Dataset.batch_size = 4
ZeroShotNetworks.hidden = 8
Reptile.episodes = 1
Adaptation.warm_up = 5
Adaptation.updates_per_step = 0.02
"""
# CI runs `make`, and test_sweep.py starts Ray.
NOT_OURS = {".", "export", "make", "pip", "ray", "ssh", "tensorboard"}


@pytest.fixture
def shrunk(tmp_path, monkeypatch):
    load, step, reset, whole_plan = config.Config.__init__, Environment.step, Environment.reset, plan.plan

    def load_small(self, *arguments, **options):
        load(self, *arguments, **options)
        gin.parse_config(SHRINK)
        self._users = {name: where for name, where in self._users.items() if f"\n{name} =" not in SHRINK}

    def reset_count(self, seed):
        self.count = 0
        reset(self, seed)

    def step_briefly(self, action):
        self.count += 1
        outcome = step(self, action)
        return outcome._replace(last=outcome.last or self.count == 8)

    def last_cell(*arguments):
        runs = whole_plan(*arguments)
        assert not [run.entry for run in runs if "error" in run.entry]
        return [run for run in runs if run.entry["seed"] == runs[0].entry["seed"]][-1:]

    def in_this_process(work, *_):
        return job.Outcome("It failed." if cli.main(["train", f"--root_dir={work.root}", *work.flags]) else None)

    monkeypatch.setattr(config.Config, "__init__", load_small)
    monkeypatch.setattr(Environment, "reset", reset_count)
    monkeypatch.setattr(Environment, "step", step_briefly)
    monkeypatch.setattr(evaluation, "_MOST_ENVS", 1)
    monkeypatch.setattr(pool, "opens_anywhere", lambda _: False)
    monkeypatch.setattr(plan, "plan", last_cell)
    monkeypatch.setattr(job, "run", in_this_process)
    monkeypatch.syspath_prepend(ROOT)
    monkeypatch.chdir(tmp_path)


def commands(text):
    for line in text.replace("\\\n", " ").replace(" && ", "\n").splitlines():
        if words := shlex.split(line, comments=True):
            launcher = re.fullmatch(r"launch/(\w+)\.py", words[1]) if words[0] == "python" else None
            yield ["tfrl", launcher[1], *words[2:]] if launcher else words


def run(words):
    if words[0] != "tfrl":
        if words[1:2] == ["-m"]:  # A benchmark takes minutes or hours, so this only shows that it is there.
            assert importlib.util.find_spec(words[2])
        else:
            assert words[0] in NOT_OURS
    elif words[1] == "replay" or any(word.startswith("--replay_server") for word in words):
        # These wait for each other. test_distributed.py runs them together.
        config.Config(cli.flags.parser().parse_args(words[1:]).gin_file)
    else:
        fewer = ["--tasks=2", "--episodes=1"] if words[1] == "adapt" else []
        assert cli.main([*words[1:], *fewer]) == 0, words


@pytest.mark.parametrize("page", [page for page in PAGES if BLOCKS[page]])
def test_the_code_on_a_page_runs(page, shrunk):
    names = {}
    for language, text in BLOCKS[page]:
        if language == "python":
            exec(text, names)
        elif language == "gin":
            Path("mine.gin").write_text(text if "include" in text else f"include 'drq_small.gin'\n{text}")
            run(["tfrl", "train", "--gin_file=mine.gin", "--root_dir=mine"])
            shutil.rmtree("mine")
        else:
            assert language == "sh"
            for words in commands(text):
                run(words)


@pytest.mark.parametrize("page", PAGES)
def test_links_and_named_tests_exist(page):
    text = re.sub(r"(?s)```.*?```", "", (ROOT / page).read_text())
    for target, _, anchor in (link.partition("#") for link in re.findall(r"\]\((?!http)(.*?)\)", text)):
        path = (ROOT / page).parent / (target or Path(page).name)
        assert path.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]
    tests = "".join(path.read_text() for path in ROOT.glob("tests/test_*.py"))
    assert not [name for name in re.findall(r"`(test_\w+)`", text) if f"def {name}(" not in tests]


def test_every_shipped_config_is_listed():
    listed = re.findall(r"`(\w+)`", (ROOT / "docs/methods/README.md").read_text())
    assert {path.stem for path in config.SHIPPED.glob("*.gin")} <= set(listed)


def test_help_loads_no_heavy_library():
    script = "import sys, tfrl.cli; tfrl.cli.parser(); assert not {'numpy', 'tensorflow'} & set(sys.modules)"
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0
