"""The same as `tfrl replay`."""

import sys

from tfrl.cli import main

if __name__ == "__main__":
    sys.exit(main(["replay", *sys.argv[1:]]))
