"""The same as `tfrl report`."""

import sys

from tfrl.cli import main

if __name__ == "__main__":
    sys.exit(main(["report", *sys.argv[1:]]))
