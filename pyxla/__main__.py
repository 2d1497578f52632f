"""`python -m pyxla`."""

import sys

from pyxla.cli import main

if __name__ == "__main__":
    sys.exit(main())
