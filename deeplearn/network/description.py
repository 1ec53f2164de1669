"""Layers as trees of plain values and arrays, for stored files.

Each layer is one entry of a list: its class's name, its constructor's arguments, and its attributes. Reading calls the
constructor and then puts the attributes back. Only classes that the reader already has are ever called.
"""

import contextlib
import inspect
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from deeplearn import checks
from deeplearn import layers as built_in
from deeplearn.data import BytePairVocabulary, Preparation, Vocabulary
from deeplearn.data.scale import checked_kind
from deeplearn.io.store import StoreError
from deeplearn.layers import Layer
from deeplearn.layers.block import is_network
from deeplearn.layers.layer import constructor_signature

PLAIN = (str, int, float, np.generic, np.ndarray)
MAX_LAYERS = 100_000  # inside one block. Blocks that share their layers could double this at each level.


class Writer:
    def __init__(self) -> None:
        self.entries: list[dict[str, Any]] = []  # a layer comes after those inside it
        self._places: dict[int, int] = {}

    def plain(self, value: Any, networks: bool = False) -> Any:
        """Return `value` as a tree. What JSON lacks becomes a dictionary of one item, such as {"tuple": [3, 3]}.

        `networks` admits those too. A constructor that was given a network has to get one again when the file is read.
        """
        if value is None or isinstance(value, PLAIN):
            return value
        if isinstance(value, Layer):
            return {"layer": self._place(value)}
        if networks and is_network(value):
            return {"network": value.description()}
        if isinstance(value, Preparation):
            return {"preparation": value.description()}
        if isinstance(value, Vocabulary):
            return {"vocabulary": value.description()}
        if isinstance(value, dict):
            return {"dict": [[self.plain(key), self.plain(item, networks)] for key, item in value.items()]}
        if isinstance(value, tuple | list | range):
            items = [self.plain(item, networks) for item in value]
            return {"tuple": items} if isinstance(value, tuple) else items
        raise TypeError(repr(value))

    def _place(self, layer: Layer) -> int:
        if id(layer) not in self._places:
            kind = type(layer).__name__
            try:
                config = {name: self.plain(value, networks=True) for name, value in layer.config().items()}
            except TypeError as error:
                raise ValueError(
                    f"Cannot store {kind}: it was made with {error}, but a file holds only numbers, text, arrays and "
                    "layers. Give the class a method config() that returns its constructor's arguments in that form."
                ) from None
            attributes = {}
            for name, value in vars(layer).items():
                if name not in ("_arguments", "_built_for"):
                    with contextlib.suppress(TypeError):  # such as a function, which the constructor will make again
                        attributes[name] = self.plain(value)
            self._places[id(layer)] = len(self.entries)
            own = getattr(built_in, kind, None) is not type(layer)
            self.entries.append({"type": kind, "own": own, "config": config, "attributes": attributes})
        return self._places[id(layer)]


class Reader:
    def __init__(
        self, entries: Sequence[dict[str, Any]], classes: Iterable[type[Layer]], read_network: Callable[..., Any]
    ) -> None:
        self.own = {kind.__name__: kind for kind in classes}
        self.read_network = read_network
        self.layers: list[Layer] = []
        self.attributes: list[dict[str, Any]] = []
        counts: dict[int, int] = {}
        for entry in entries:
            layer = self._constructed(entry)
            made = {name: type(child) for name, child in layer.children().items()}
            self.attributes.append({name: self.value(tree) for name, tree in entry["attributes"].items()})
            if isinstance(layer, built_in.Input):
                _complete_input(self.attributes[-1], layer)
            self.layers.append(layer)
            # A parameter may take the name of a number that `setup` reads, such as its own first value.
            numbers = [
                name for name in self.attributes[-1].get("parameter_names", ()) if np.isscalar(vars(layer).get(name))
            ]
            self._restore(layer, self.attributes[-1], leave=numbers)
            if not entry["own"] and any(type(layer.children().get(name)) is not made[name] for name in made):
                raise ValueError(f"a {entry['type']} holds other layers than its own")
            counts[id(layer)] = 1 + sum(counts.get(id(child), 1) for child in layer.children().values())
            if counts[id(layer)] > MAX_LAYERS:
                raise ValueError(f"a block may hold {MAX_LAYERS:,} layers")

    def largest_array(self) -> int:
        arrays = [value for attributes in self.attributes for value in attributes.values()]
        return max((array.size for array in arrays if isinstance(array, np.ndarray)), default=0)

    def restore_after_setup(self) -> None:
        """Restore the attributes once more, since `setup` has run again and may have drawn new random ones."""
        for layer, attributes in zip(self.layers, self.attributes, strict=True):
            if missing := set(layer.arrays()) - set(attributes):
                raise ValueError(f"{layer!r} lacks its {', '.join(sorted(missing))}")
            self._restore(layer, attributes, leave=("parameter_names", "state_names"))

    def value(self, tree: Any) -> Any:
        if not isinstance(tree, dict | list):
            return tree
        match tree:
            case {"layer": place}:
                return self.layers[place]
            case {"network": description}:
                return self.read_network(description, self.own.values())
            case {"preparation": description}:
                return Preparation.from_description(description)
            case {"vocabulary": {"merges": _} as description}:
                return BytePairVocabulary.from_description(description)
            case {"vocabulary": description}:
                return Vocabulary.from_description(description)
            case {"dict": items}:
                return {self.value(key): self.value(item) for key, item in items}
            case {"tuple": items}:
                return tuple(map(self.value, items))
            case list():
                return list(map(self.value, tree))
        return tree

    def _constructed(self, entry: dict[str, Any]) -> Layer:
        name = entry["type"]
        kind: Any = self.own.get(name) if entry["own"] else getattr(built_in, name, None)
        if not (isinstance(kind, type) and issubclass(kind, Layer)):
            fix = f"pass it in: dl.load(path, layers=[{name}])" if entry["own"] else "upgrade deeplearn"
            raise MissingLayer(f"The file needs the layer class {name}. A file holds no code, so {fix}.")
        config = {name: self.value(tree) for name, tree in entry["config"].items()}
        signature = constructor_signature(kind.__init__)
        bound = inspect.BoundArguments(signature, config)
        further = {name: value for name, value in config.items() if name not in signature.parameters}
        return kind(*bound.args, **bound.kwargs, **further)  # type: ignore[misc]

    def _restore(self, layer: Layer, attributes: dict[str, Any], leave: Sequence[str]) -> None:
        for name, value in attributes.items():
            if callable(getattr(layer, name, None)) or name.startswith("__") or name == "checked":
                raise ValueError(f"it tries to replace {name!r} in {type(layer).__name__}")
            if name == "largest" and value is not None and isinstance(layer, built_in.Input):
                checks.number(name, value)
            if name not in leave and vars(layer).get(name, ...) is not value:
                setattr(layer, name, value)


def _complete_input(attributes: dict[str, Any], layer: built_in.Input) -> None:
    """`origin` and `input_kind` are optional in a file. Without the kind, a `largest` of 1 may mean any uint8 data."""
    kind = attributes.setdefault("input_kind", "unrecorded" if attributes.get("largest") == 1 else None)
    checked_kind("input_kind", kind)
    if attributes.setdefault("origin", None) is not None:
        checks.finite_range("origin", checks.numeric_array("origin", attributes["origin"]).reshape(layer.shape[0]))


class MissingLayer(StoreError):
    """A stored network uses a class that the reader was not given."""
