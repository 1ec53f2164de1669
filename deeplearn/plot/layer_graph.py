"""Drawing a network as boxes and arrows."""

from collections.abc import Mapping
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import FancyBboxPatch, PathPatch
from matplotlib.path import Path

from deeplearn import checks
from deeplearn.plot.figures import GREY, INK, LITERAL, File, finished, new_figure, short
from deeplearn.plot.graph_layout import Node, arrange, columns_of

MAX_LAYERS = 1000
UNIT, ROW = 1.95, 0.58  # inches: the room for a box in a row, and the distance between rows
BOX_WIDTH, BOX_HEIGHT = 1.8, 0.38
FAMILY_COLORS = {  # the first whose word occurs in a layer's kind
    ("input", "classification", "regression", "softmax"): "#e3d9f2",
    ("conv", "connected", "lstm", "block"): "#cfe4f7",
    ("norm", "scaling"): "#d8efdc",
    ("pool",): "#fde0c2",
    ("add", "concat"): "#fad4d4",
    ("elu", "tanh", "sigmoid", "gaussian"): "#fdf3c9",
}


@checks.suggests_options
def graph(network: Any, *, title: str | None = None, file: File = None) -> Figure:
    """Draw the layers of a Network or a pipeline and their connections, or those of a description like this one:

    {"layers": [{"name": "in", "kind": "ImageInput", "detail": "28x28x1"}, ...], "connections": [("in", "conv"), ...]}
    """
    description = network.graph_description() if hasattr(network, "graph_description") else network
    if not (isinstance(description, Mapping) and description.get("layers") and "connections" in description):
        raise TypeError(
            f"graph takes a Network, a pipeline, or a dict of layers and connections, not {short(repr(network), 60)}."
        )
    if len(description["layers"]) > MAX_LAYERS:
        raise ValueError(f"graph draws up to {MAX_LAYERS} layers, not {len(description['layers'])}. Print it instead.")
    layers = {layer["name"]: layer for layer in description["layers"]}
    columns = columns_of(arrange([layer["name"] for layer in description["layers"]], description["connections"]))
    widths = [UNIT * max(_right_edge(node) for row in column for node in row) + 0.25 for column in columns]
    width, height = sum(widths) - 0.25, ROW * max(map(len, columns))

    figure = new_figure(width + 0.1, height + 0.1, title, file)
    axes = figure.subplots()
    axes.set(xlim=(0, width), ylim=(height - ROW / 2, -ROW / 2), aspect="equal")
    axes.set_axis_off()
    for number, column in enumerate(columns):
        left = sum(widths[:number]) + UNIT / 2
        for r, row in enumerate(column):
            for node in row:
                x, y = left + UNIT * node.x, ROW * r
                continued = number > 0 and r == 0
                if node.passing:
                    _draw_wire(axes, x, y, node.name if continued else "")
                else:
                    _draw_box(axes, x, y, layers[node.name], continued)
                for source in node.sources if r else []:
                    _draw_line(axes, left, y, source, node)
    return finished(figure, file)


def _right_edge(node: Node) -> float:
    return node.x + (0.6 if node.passing else 1)


def _draw_box(axes: Axes, x: float, y: float, layer: Mapping[str, Any], continued: bool) -> None:
    """Draw a layer. With `continued`, draw its dashed repeat at the top of the next column."""
    kind = str(layer.get("kind", ""))
    colors = [color for words, color in FAMILY_COLORS.items() if any(word in kind.lower() for word in words)]
    face = "white" if continued else colors[0] if colors else "#e9ebee"
    box = FancyBboxPatch(
        (x - BOX_WIDTH / 2, y - BOX_HEIGHT / 2), BOX_WIDTH, BOX_HEIGHT, "round,pad=0,rounding_size=.06"
    )
    box.set(facecolor=face, edgecolor=GREY, linewidth=0.7, linestyle="--" if continued else "-")
    axes.add_artist(box)
    detail = "continued" if continued else f"{kind}  {layer.get('detail', '')}".strip()
    style: dict[str, Any] = {"ha": "center", "va": "center", "in_layout": False, **LITERAL}
    axes.text(x, y - 0.07, short(layer["name"], 23), fontsize=8.5, fontweight="bold", color=INK, **style)
    axes.text(x, y + 0.095, short(detail, 33), fontsize=7, color="#4a5058", **style)


def _draw_wire(axes: Axes, x: float, y: float, origin: str) -> None:
    axes.plot([x, x], [y - BOX_HEIGHT / 2, y + BOX_HEIGHT / 2], color=GREY, linewidth=1.1)
    if origin:
        axes.text(x + 0.03, y, short(origin, 12), fontsize=6, rotation=90, va="center", color=INK, **LITERAL)


def _draw_line(axes: Axes, left: float, y: float, source: Node, target: Node) -> None:
    """From the bottom of `source` to the top of `target`, whose row is at `y`. A side branch uses a box's side."""
    x0, x1 = left + UNIT * source.x, left + UNIT * target.x
    side = 0.6 * ((x1 > x0) - (x1 < x0))
    x0 += 0 if source.passing else side
    x1 -= 0 if target.passing else side
    y0, y1 = y - ROW + BOX_HEIGHT / 2, y - BOX_HEIGHT / 2
    end = y1 if target.passing else y1 - 0.05
    points = [(x0, y0), (x0, end), (x1, y0), (x1, end)]
    axes.add_artist(PathPatch(Path(points, [Path.MOVETO, *[Path.CURVE4] * 3]), fill=False, color=GREY, linewidth=1.1))
    if not target.passing:
        axes.fill([x1 - 0.035, x1 + 0.035, x1], [y1 - 0.07, y1 - 0.07, y1], color=GREY, linewidth=0)
