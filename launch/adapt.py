"""The same as `tfrl adapt`."""

import sys

from tfrl.cli import main

if __name__ == "__main__":
    sys.exit(main(["adapt", *sys.argv[1:]]))
