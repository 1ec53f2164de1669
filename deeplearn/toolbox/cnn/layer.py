"""One layer of a CNN: "i" input, "c" convolution, "s" mean pooling, "m" max pooling, or a type of a student's own."""

import re
from typing import Any, ClassVar

import numpy as np

from deeplearn import checks, ops
from deeplearn.toolbox.model import weights
from deeplearn.toolbox.struct import Field, Struct, result

Shape = tuple[int, int, int]  # maps, rows, columns

TYPES = {"i": "input", "c": "convolution", "s": "mean pooling", "m": "max pooling"}
SETTINGS = {"i": (), "c": ("outputmaps", "kernelsize", "activation"), "s": ("scale",), "m": ("scale",)}
ACTIVATIONS = ("sigmoid", "tanh", "tanh_opt", "relu", "linear")


def _activation(name: str, value: Any) -> str:
    return checks.one_of(name, "sigmoid" if value == "sigm" else value, ACTIVATIONS)


class Layer(Struct):
    FIELDS: ClassVar = {
        "type": Field(""),
        "outputmaps": Field("", checks.whole_number),
        "kernelsize": Field("", checks.whole_number),
        "scale": Field("side of a pooled block", checks.whole_number),
        "activation": Field("", _activation),
        "parameters": Field("the fields that are learnt"),
        "k": Field("kernels (in, out, h, w), flipped in use as by convn", weights),
        "b": Field("biases", weights),
        "vk": Field("velocity of k", weights, "training with momentum"),
        "vb": Field("velocity of b", weights, "training with momentum"),
        "a": result("cnnff", "activations (maps, H, W, N)"),
        "winner": result("cnnff", "where each block's maximum lay, counted column by column"),
        "d": result("cnnbp", "deltas"),
        "dk": result("cnnbp", "dL/dk"),
        "db": result("cnnbp", "dL/db"),
    }

    def __init__(self, **values: Any) -> None:
        if values.get("type") not in TYPES:
            self._add_own_fields(values)
        super().__init__(**values)

    def _add_own_fields(self, values: dict[str, Any]) -> None:
        learnt = values.get("parameters", [])
        if not isinstance(learnt, list | tuple) or not all(name in values for name in learnt):
            raise ValueError(f'"parameters" must be a list of names of the layer\'s fields, but it is {learnt!r}.')
        for name in values:
            if name not in self.FIELDS:
                self.add_field(name, Field("your own"))
        for name in learnt:
            self.add_field(name, Field("learnt", weights))
            self.add_field("v" + name, Field(f"velocity of {name}", weights, "training with momentum"))
            self.add_field("d" + name, result("your own cnnbp", f"dL/d{name}"))

    def title(self) -> str:
        kind = vars(self).get("type")
        return f"{TYPES[kind].capitalize()} layer" if kind in TYPES else f"Layer of your own type {kind!r}"

    def fields(self) -> dict[str, Field]:
        kind, fields = vars(self).get("type"), super().fields()
        if kind not in TYPES or self._working is not None:
            return fields
        arrays = {"i": ["a"], "c": ["k", "b", "vk", "vb", "a", "d", "dk", "db"], "s": ["a", "d"]}
        names = ["type", *SETTINGS[kind], *arrays.get(kind, ["a", "winner", "d"])]
        return {name: field for name, field in fields.items() if name in names or name in vars(self)} | self._added

    def learnt(self) -> list[str]:
        """The names of the fields that training changes."""
        return ["k", "b"] if self.type == "c" else list(vars(self).get("parameters", []))

    @property
    def window(self) -> ops.Window:
        """The layer's window, for passes that call `ops` directly: a kernel with stride 1, or disjoint blocks."""
        if self.type == "c":
            return ops.Window((self.kernelsize, self.kernelsize))
        return ops.Window((self.scale, self.scale), stride=(self.scale, self.scale))

    def output_shape(self, below: Shape, label: str) -> Shape:
        """The shape of the maps that a built-in layer makes from those below it."""
        maps, H, W = below
        if self.type == "c":
            if self.kernelsize > min(H, W):
                raise ValueError(
                    f"{label} has a {self.kernelsize}x{self.kernelsize} kernel, but its input is only {H}x{W}. "
                    f"Use a kernelsize of at most {min(H, W)}, less pooling, or larger images."
                )
            return self.outputmaps, H - self.kernelsize + 1, W - self.kernelsize + 1
        if H % self.scale or W % self.scale:
            raise ValueError(
                f"{label} pools blocks of {self.scale}x{self.scale}, which do not divide its input of {H}x{W}. "
                "Change the scale, the kernelsize before it, or the size of the images."
            )
        return maps, H // self.scale, W // self.scale


def read_layers(layers: Any, activation: str) -> list[Layer]:
    """Layers from a text such as "6c-2s-12c3-2m", or from the toolbox's list of dicts."""
    if isinstance(layers, str):
        layers = [{"type": "i"}, *(_from_text(word) for word in re.split(r"[-\s]+", layers.strip()) if word != "i")]
    if not isinstance(layers, list | tuple) or not all(map(_has_type, layers)):
        raise TypeError(
            'The layers must be a text such as "6c-2s-12c-2s", or a list of dicts that each have a "type", such as '
            f'[{{"type": "i"}}, {{"type": "c", "outputmaps": 6, "kernelsize": 5}}], but they are {layers!r}.'
        )
    return [_from_dict(f"layers[{i}]", settings, activation) for i, settings in enumerate(layers)]


def _has_type(layer: Any) -> bool:
    return isinstance(layer, dict) and isinstance(layer.get("type"), str)


def _from_text(word: str) -> dict[str, Any]:
    if convolution := re.fullmatch(r"(\d{1,9})c(\d{0,9})", word):
        return {"type": "c", "outputmaps": int(convolution[1]), "kernelsize": int(convolution[2] or 5)}
    if other := re.fullmatch(r"(\d{0,9})([A-Za-z_]+)", word):
        return {"type": other[2]} | ({"scale": int(other[1])} if other[1] else {})
    raise ValueError(
        f'{word!r:.40} is no layer. Write "6c" for 6 maps with 5x5 kernels, "6c3" for 3x3 kernels, '
        '"2s" for 2x2 mean pooling and "2m" for max pooling, joined by "-".'
    )


def _from_dict(label: str, settings: dict[str, Any], activation: str) -> Layer:
    if settings["type"] == "c":
        settings = {"activation": activation} | settings
    if settings["type"] in TYPES:
        needed = ("type", *SETTINGS[settings["type"]])
        for name in settings:
            if name not in needed:
                raise ValueError(f"{label} has no setting {name!r}. {checks.suggestion(name, needed)}")
        for name in needed:
            if name not in settings:
                raise ValueError(f"{label} is of type {settings['type']!r}, so it needs a value for {name!r}.")
    try:
        return Layer(**settings).mapped(np.copy)
    except ValueError as error:
        raise ValueError(f"In {label}, {error}") from None
