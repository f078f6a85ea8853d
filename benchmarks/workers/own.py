"""tfrl's update, with sampling and augmentation."""

from benchmarks import parts
from benchmarks.side_by_side import serve


def main() -> None:
    flags = parts.parser(__doc__)
    flags.add_argument("--precision", default="auto")
    options = flags.parse_args()
    with parts.build(options, [f"Networks.precision = {options.precision!r}"]) as built:
        parts.collect(built, 300)

        def run(calls: int) -> None:
            for _ in range(calls):
                built.learner.update()
            built.take_metrics()

        serve(run)


if __name__ == "__main__":
    main()
