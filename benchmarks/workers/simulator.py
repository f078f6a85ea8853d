"""A Gymnasium task alone, in one process, with random actions."""

import itertools
import sys

import gymnasium

from benchmarks.side_by_side import serve


def main() -> None:
    env = gymnasium.make(sys.argv[1], disable_env_checker=True)
    env.reset(seed=0)
    actions = itertools.cycle([env.action_space.sample() for _ in range(4096)])

    def run(calls: int) -> None:
        for action in itertools.islice(actions, calls):
            if any(env.step(action)[2:4]):
                env.reset()

    serve(run)


if __name__ == "__main__":
    main()
