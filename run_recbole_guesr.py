"""Train and test one model: the same as `recbole-guesr train`."""

import sys

from recbole_guesr.cli import main

if __name__ == "__main__":
    sys.exit(main(["train", *sys.argv[1:]]))
