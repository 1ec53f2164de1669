"""How the commands report a problem."""

import sys


def print_error(problem: object) -> None:
    """Print one line on the error stream."""
    if isinstance(problem, OSError) and problem.filename:
        problem = f"{problem.filename}: {problem.strerror}."
    print("deeplearn:", *(str(problem) or repr(problem)).split(), file=sys.stderr)
