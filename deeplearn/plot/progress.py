"""A figure that follows training as it runs."""

import time
from typing import Any

import matplotlib
import numpy as np
from matplotlib.figure import Figure

from deeplearn.plot.curves import draw_curves
from deeplearn.plot.figures import LITERAL, File, finished, new_figure, pyplot

SHORTEST_PAUSE = 0.3  # seconds between two drawings
WORK_PER_DRAWING = 9  # so that drawing takes at most a tenth of the time


class LiveFigure:
    """Curves that grow in a window or a notebook. Without a screen, they are drawn once, by `finish`.

    With `file` there is no window, and `finish` writes the picture. `unit` labels the horizontal axis.

    >>> live = LiveFigure(total_steps=3)
    >>> live.add("Loss", "training", [1, 2, 3], [0.9, 0.5, 0.4])
    >>> live.add("Loss", "validation", 3, 0.45)
    >>> live.draw(status="Epoch 1 of 1")
    >>> figure = live.finish()
    """

    def __init__(
        self, total_steps: int | None = None, title: str = "Training progress", *, unit: str = "Step", file: File = None
    ) -> None:
        self.total_steps, self.title, self.status, self.unit, self.file = total_steps, title, "", unit, file
        self._panels: dict[str, dict[str, tuple[list[float], list[float]]]] = {}
        self._next_drawing = 0.0
        self._cell: Any = None  # the notebook's handle on the picture

        self.figure: Figure = new_figure(8, 5.5, None, file)
        self._in_notebook = self._in_window = False
        if file is None:
            self._in_notebook = any(name in matplotlib.get_backend() for name in ("inline", "ipympl", "widget"))
            self._in_window = self.figure.canvas.required_interactive_framework is not None
            if self._in_window:
                self.figure.show()
            else:
                pyplot().close(self.figure)

    def add(self, panel: str, series: str, steps: Any, values: Any) -> None:
        """Add one point, or arrays of them, to the curve `series` in `panel`."""
        steps, values = np.ravel(steps), np.ravel(values)
        if len(steps) != len(values):
            raise ValueError(f"{panel}, {series}: there are {len(steps)} steps but {len(values)} values.")
        if len(steps):
            all_steps, all_values = self._panels.setdefault(panel, {}).setdefault(series, ([], []))
            all_steps.extend(steps.tolist())
            all_values.extend(values.tolist())

    def draw(self, status: str | None = None) -> None:
        """Show the curves so far, unless they were shown a moment ago. Call it as often as you like."""
        self.status = self.status if status is None else status
        start = time.monotonic()
        if start >= self._next_drawing and (self._in_notebook or self._window_is_open()):
            self._redraw()
            end = time.monotonic()
            self._next_drawing = end + max(SHORTEST_PAUSE, WORK_PER_DRAWING * (end - start))
        elif self._window_is_open():
            self.figure.canvas.flush_events()  # the window can still be moved and closed

    def finish(self, status: str | None = None, *, file: File = None) -> Figure:
        """Draw everything, and return the figure. A window stays open."""
        self.status = self.status if status is None else status
        self._redraw()
        return finished(self.figure, file or self.file)

    def _window_is_open(self) -> bool:
        return self._in_window and self.figure.canvas.manager is not None and pyplot().fignum_exists(self.figure.number)

    def _redraw(self) -> None:
        self._draw_panels()
        if self._window_is_open():
            self.figure.canvas.draw_idle()
            self.figure.canvas.flush_events()
        elif self._cell is not None:
            self._cell.update(self.figure)
        elif self._in_notebook:
            from IPython.display import display

            self._cell = display(self.figure, display_id=True)

    def _draw_panels(self) -> None:
        self.figure.clear()
        self.figure.suptitle(self.title, fontsize=12, fontweight="bold", **LITERAL)
        column = self.figure.subplots(max(len(self._panels), 1), sharex=True, squeeze=False)[:, 0]
        for axes, (name, panel) in zip(column, self._panels.items(), strict=False):
            draw_curves(axes, {series: (np.array(x), np.array(y)) for series, (x, y) in panel.items()}, name)
        column[0].set_title(self.status, loc="left", fontsize=10, **LITERAL)
        column[-1].set_xlabel(self.unit)
        column[-1].set_xlim(0, self.total_steps * 1.01 if self.total_steps else None)
