"""tfrl's update, with sampling and augmentation."""

from benchmarks import parts
from benchmarks.side_by_side import serve


def main() -> None:
    flags = parts.parser(__doc__)
    flags.add_argument("--precision", default="auto")
    options = flags.parse_args()
    with parts.build(options, parts.precision(options.precision)) as built:
        offline = built.run.dataset is not None
        if not offline:
            parts.collect(built, 300)
        update = built.step if offline else built.learner.update

        def run(calls: int) -> None:
            for _ in range(calls):
                update()
            built.take_metrics()

        serve(run)


if __name__ == "__main__":
    main()
