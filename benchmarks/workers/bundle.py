"""tfrl's exported update, with sampling and augmentation, on JAX's runtime."""

import sys

import numpy as np

from benchmarks.bundles.runtime import Bundle
from benchmarks.side_by_side import serve


def fill(bundle: Bundle) -> None:
    random = np.random.default_rng(0)
    row = np.zeros(1, np.lib.format.descr_to_dtype([(n, t, *map(tuple, s)) for n, t, *s in bundle.manifest["row"]]))
    for step in range(2000):
        for name in row.dtype.names:
            row[name] = random.random(row[name].shape) * (256 if row[name].dtype == np.uint8 else 1)
        row["age"] = step % 500
        bundle.call("insert", row.view(np.uint8)[None])


def main() -> None:
    bundle = Bundle(sys.argv[1], ["initialize", "insert", "update"])
    bundle.call("initialize")
    if "row" in bundle.manifest:  # An offline bundle brings its own data.
        fill(bundle)

    def run(calls: int) -> None:
        for _ in range(calls):
            metrics, *_ = bundle.call("update")
        if not np.isfinite(metrics).all():
            sys.exit(f"The update diverged: {metrics}")

    serve(run)


if __name__ == "__main__":
    main()
