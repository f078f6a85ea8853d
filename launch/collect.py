"""The same as `tfrl collect`."""

import sys

from tfrl.cli import main

if __name__ == "__main__":
    sys.exit(main(["collect", *sys.argv[1:]]))
