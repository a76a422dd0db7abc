"""`python -m recbole_guesr`, which `torchrun -m` needs."""

import sys

from recbole_guesr.cli import main

if __name__ == "__main__":
    sys.exit(main())
