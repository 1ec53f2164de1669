"""`python -m deeplearn` is the `deeplearn` command."""

import sys

from deeplearn.cli import main

if __name__ == "__main__":
    sys.exit(main())
