"""tfrl's whole training step, as `tfrl train` takes it: act, update, simulate, store, log.

A call is one simulator step. For PPO and TRPO, make the calls of a round a whole number of rollouts.
"""

import contextlib
import tempfile

from benchmarks import parts
from benchmarks.side_by_side import serve


def main() -> None:
    options = parts.parser(__doc__).parse_args()
    with parts.build(options) as built, tempfile.TemporaryDirectory() as root, contextlib.ExitStack() as cleanup:
        from tfrl.training.console import Progress
        from tfrl.training.loop import Loop
        from tfrl.training.run_directory import RunDirectory

        loop = Loop(built, RunDirectory(root), cleanup)
        progress = cleanup.enter_context(Progress(0, built.run.env_steps))

        def run(calls: int) -> None:
            goal = built.env_steps + calls
            while built.env_steps < goal:
                loop.step(progress)

        on_policy = hasattr(built, "config")
        serve(run, warm_up=built.config.envs * built.config.steps if on_policy else built.schedule.random_steps + 50)


if __name__ == "__main__":
    main()
