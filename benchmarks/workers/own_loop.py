"""tfrl's whole training step, as `tfrl train` takes it: act, update, simulate, store, log."""

import contextlib
import tempfile

from benchmarks import parts
from benchmarks.side_by_side import serve


def main() -> None:
    options = parts.parser(__doc__).parse_args()
    with parts.build(options) as built, tempfile.TemporaryDirectory() as root, contextlib.ExitStack() as cleanup:
        from tfrl.training.console import Progress
        from tfrl.training.off_policy import OffPolicyLoop
        from tfrl.training.run_directory import RunDirectory

        loop = OffPolicyLoop(built, RunDirectory(root), cleanup)
        progress = cleanup.enter_context(Progress(0, built.run.env_steps))

        def run(calls: int) -> None:
            for _ in range(calls):
                loop.step(progress)

        serve(run, warm_up=built.schedule.random_steps + 50)


if __name__ == "__main__":
    main()
