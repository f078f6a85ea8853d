"""The same as `tfrl train`."""

import sys

from tfrl.cli import main

if __name__ == "__main__":
    sys.exit(main(["train", *sys.argv[1:]]))
