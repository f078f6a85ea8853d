"""The same as `tfrl evaluate`."""

import sys

from tfrl.cli import main

if __name__ == "__main__":
    sys.exit(main(["evaluate", *sys.argv[1:]]))
