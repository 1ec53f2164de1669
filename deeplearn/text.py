"""Sizes and tables as text, for printing and for error messages."""

from collections.abc import Iterable, Sequence


def size_text(lengths: Iterable[int]) -> str:
    """Format a shape for a message.

    >>> size_text((28, 28, 1))
    '28x28x1'
    """
    return "x".join(map(str, lengths))


def aligned(rows: Sequence[Sequence[str]], sides: str) -> str:
    """Format rows of cells as a table. `sides` has a "<" for each left-aligned column, and a ">" for the others.

    >>> print(aligned([("layer", "units"), ("fc", "10")], "<>"))
    layer  units
    fc        10
    """
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = []
    for row in rows:
        cells = [f"{cell:{side}{width}}" for cell, side, width in zip(row, sides, widths, strict=True)]
        lines.append("  ".join(cells).rstrip())
    return "\n".join(lines)
