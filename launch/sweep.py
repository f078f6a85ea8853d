"""The same as `tfrl sweep`."""

import sys

from tfrl.cli import main

if __name__ == "__main__":
    sys.exit(main(["sweep", *sys.argv[1:]]))
