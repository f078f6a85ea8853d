"""The same as `tfrl prompt`."""

import sys

from tfrl.cli import main

if __name__ == "__main__":
    sys.exit(main(["prompt", *sys.argv[1:]]))
