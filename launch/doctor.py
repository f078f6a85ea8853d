"""The same as `tfrl doctor`."""

import sys

from tfrl.cli import main

if __name__ == "__main__":
    sys.exit(main(["doctor", *sys.argv[1:]]))
