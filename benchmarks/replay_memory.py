"""The process's memory for each step of replay, Reverb and the mirror together, and whether it stays flat when full."""

import psutil

from benchmarks import parts


def main() -> None:
    flags = parts.parser(__doc__)
    flags.add_argument("--capacity", type=int, default=20_000)
    flags.add_argument("--rendered", type=int, default=1000, help="real steps, inserted over and over")
    flags.add_argument("--laps", type=int, default=4, help="times that the capacity is inserted")
    options = flags.parse_args()
    with parts.build(options, [f"Replay.capacity = {options.capacity}"]) as built:
        rows, insert = [], built.replay.insert
        built.learner.insert = rows.append
        parts.collect(built, options.rendered)
        process, inserted = psutil.Process(), 0

        def fill_to(count: int) -> int:
            nonlocal inserted
            for inserted in range(inserted + 1, count + 1):  # noqa: B020
                insert(rows[(inserted - 1) % len(rows)])
            built.replay.table.flush()
            return process.memory_info().rss

        # Until the first tenth is in, new rows reuse memory that start-up freed.
        tenth = options.capacity // 10
        early, full = fill_to(tenth), fill_to(options.capacity)
        print(f"{options.env}: {(full - early) / (options.capacity - tenth) / 1000:.1f} kB a step")
        print("MB after each lap:", [fill_to(lap * options.capacity) // 10**6 for lap in range(1, options.laps + 1)])


if __name__ == "__main__":
    main()
