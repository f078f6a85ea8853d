"""How much DrQ's Q target varies between draws on one batch, with 1, 2 and 4 views of the next observation.

Give it a run's operative.gin and directory, and it uses that run's weights and replay.
"""

import dataclasses
from pathlib import Path

import numpy as np

from benchmarks import parts

_DRAWS = 100


def main() -> None:
    flags = parts.parser(__doc__)
    flags.add_argument("--root_dir", type=Path, required=True)
    options = flags.parse_args()
    with parts.build(options) as built:
        from tfrl import device
        from tfrl.replay.journal import Journal
        from tfrl.training.checkpoints import Checkpoints

        agent, folder = built.agent, options.root_dir / "checkpoints"
        state = Checkpoints(folder, built.learner.checkpoint).restore(lambda state: None, print)
        journal = Journal(folder / "replay", built.collector.row)
        journal.rows = state["rows"]
        built.replay.refill(0, journal.read(0))
        batch, _ = built.replay.sample(agent.horizon(), built.learner.sample_rng.next())
        for views in (1, 2, 4):
            agent.views = dataclasses.replace(agent.views, of_observation=views, of_next=views)
            target = device.program(lambda: agent.target(batch, agent.update_rng.next()), [])
            variance = np.var([target() for _ in range(_DRAWS)], axis=0, ddof=1).mean()
            print(f"N = M = {views}: variance {variance:.4f}")


if __name__ == "__main__":
    main()
