"""Named layers and the connections between them."""

import copy
import graphlib
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from deeplearn import checks
from deeplearn.layers import Block, Input, Layer, Output, Subnetwork
from deeplearn.layers.block import is_network
from deeplearn.network.lineage import Lineages
from deeplearn.network.over_time import Use
from deeplearn.ops import Array


class Port(NamedTuple):
    """One input or one output of a layer. Users write "add/in2" for Port("add", 1)."""

    layer: str
    place: int = 0


class Graph:
    def __init__(self) -> None:
        self.layers: dict[str, Layer] = {}
        self.sources: dict[Port, Port] = {}  # the output that feeds each input
        self.repeats: list[tuple[str, str]] = []  # pairs of paths that were given as one and the same layer object
        self.on_sequences: list[Use] = []  # the layers that are given sequences, as found in building
        self.lineages = Lineages()  # whose lengths each of their values has

    def copy(self, move: Callable[..., Array] | None = None) -> "Graph":
        """A copy that shares nothing. `move` is `ops.to_device` or `ops.to_numpy`, for the layers' arrays."""
        arrays = [array for _, layer in self.walk() for array in layer.arrays().values()]
        return copy.deepcopy(self, {id(array): move(array, copy=True) for array in arrays} if move else None)

    def walk(self) -> Iterator[tuple[str, Layer]]:
        """Every layer with its path, those inside blocks too."""
        for name, layer in self.layers.items():
            yield from layer.walk(name)

    def learnt(self) -> list[tuple[str, Layer, str]]:
        """The (path, layer, name) of each parameter that is not frozen. A shared layer counts once."""
        layers = {id(layer): (path, layer) for path, layer in self.walk()}
        return [
            (path, layer, name)
            for path, layer in layers.values()
            for name in layer.parameter_names
            if layer.factors_of(name)[0] > 0
        ]

    def find(self, path: str | int) -> tuple[str, Layer]:
        if not isinstance(path, str):
            if path not in range(-len(self.layers), len(self.layers)):
                raise IndexError(
                    f"A layer is chosen by its name or by an index below {len(self.layers)}, not by {path!r}. "
                    "For several layers, slice net.layers."
                )
            path = list(self.layers)[path]
        layers = self.layers if path in self.layers else dict(self.walk())
        if path not in layers:
            raise ValueError(f"The network has no layer {path!r}. {checks.suggestion(path, layers)}")
        return path, layers[path]

    @property
    def inputs(self) -> dict[str, Input]:
        return {name: layer for name, layer in self.layers.items() if isinstance(layer, Input)}

    @property
    def losses(self) -> dict[str, Output]:
        return {name: layer for name, layer in self.layers.items() if isinstance(layer, Output)}

    @property
    def supervised(self) -> list[str]:
        """The output layers that take targets."""
        return [name for name, layer in self.losses.items() if layer.takes_targets]

    @property
    def ends(self) -> list[str]:
        """The layers whose outputs are the prediction."""
        return list(self.losses) or list(self.layers)[-1:]

    def feeding(self, name: str) -> list[Port]:
        return [self.sources[Port(name, place)] for place in range(self.layers[name].input_count)]

    def path_before(self, path: str) -> str | None:
        """The path of the layer that computes this one's first input. It may lie in a network that is used as a layer.

        None for an input layer, and inside any other block, whose connections are known only while it runs.
        """
        parent, _, name = path.rpartition("/")
        if not parent and Port(name) in self.sources:
            source, place = self.sources[Port(name)]
        elif parent and isinstance(block := self.find(parent)[1], Subnetwork) and name in block.sources:
            source, place = block.sources[name][0]
            source = f"{parent}/{source}"
        else:
            return None
        while isinstance(block := self.find(source)[1], Subnetwork):
            inner, place = block.outputs[place]
            source = f"{source}/{inner}"
        return source

    def layer_before(self, name: str) -> Layer:
        return self.find(self.path_before(name) or name)[1]

    def as_layer(self, name: str | None = None) -> Subnetwork:
        """A copy of a finished graph as one layer. Its outputs are what the output layers were given."""
        layers = copy.deepcopy({key: layer for key, layer in self.layers.items() if key not in self.losses})
        feeding = {key: [(port.layer, port.place) for port in self.feeding(key)] for key in self.layers}
        if self.losses:
            outputs = [source for key in self.losses for source in feeding[key]]
        else:
            outputs = [(key, place) for key in self.ends for place in range(self.layers[key].output_count)]
        return Subnetwork(layers, {key: feeding[key] for key in layers if feeding[key]}, outputs, name=name)

    def add(self, chains: Sequence[Sequence[Any]], connections: Iterable[tuple[str, str]] = ()) -> list[list[str]]:
        """Add a copy of each layer, fed by the one before it in its chain, and `connections`. Return their names."""
        for layer in (layer for chain in chains for layer in chain):
            if not (isinstance(layer, Layer) or is_network(layer)):
                fix = f" Write {layer.__name__}(), with brackets." if isinstance(layer, type) else ""
                raise TypeError(f"A network is made of layers, such as L.ReLU(), but one of them is {layer!r}.{fix}")
        given = {layer.name for chain in chains for layer in chain if isinstance(layer, Layer)}
        names: list[list[str]] = []
        first_paths: dict[int, str] = {}
        for chain in chains:
            names.append([])
            for original in chain:
                layer = original.as_layer() if is_network(original) else copy.deepcopy(original)
                if isinstance(layer, Block):
                    layer.adopt_networks()
                name = layer.name = layer.name or self._new_name(layer, given)
                if name in self.layers:
                    raise ValueError(f"Two layers are called {name!r}. Rename one, or leave its name out.")
                self.layers[name] = layer
                paths = {id(part): path for path, part in _all_layers(original, name)}
                self.repeats += [(first_paths[key], path) for key, path in paths.items() if key in first_paths]
                first_paths = paths | first_paths
                if names[-1] and layer.input_count:
                    self.sources[Port(name)] = Port(names[-1][-1])
                names[-1].append(name)
        for source, destination in connections:
            self.connect(source, destination)
        return names

    def remove(self, name: str) -> None:
        del self.layers[self.top_level(name)]
        self.repeats = [pair for pair in self.repeats if name not in (path.partition("/")[0] for path in pair)]
        self.sources = {to: source for to, source in self.sources.items() if name not in (to.layer, source.layer)}

    def replace(self, name: str, chain: Sequence[Any]) -> None:
        """Replace a layer by a chain, which takes over its place and connections."""
        places, sources = list(self.layers), self.sources
        self.remove(name)
        if not chain:
            raise ValueError(f"Give at least one layer to replace {name!r}, or use remove_layers.")
        if len(chain) == 1 and is_network(chain[0]):
            chain = [chain[0].as_layer()]
        if len(chain) == 1 and isinstance(chain[0], Layer) and chain[0].name is None:
            chain = [copy.copy(chain[0])]
            chain[0].name = name
        [new] = self.add([chain])
        for to, source in sources.items():
            if to.layer == name and to.place < self.layers[new[0]].input_count:
                self.sources[Port(new[0], to.place)] = source
            elif source.layer == name and source.place < self.layers[new[-1]].output_count:
                self.sources[to] = Port(new[-1], source.place)
        places[places.index(name) : places.index(name) + 1] = new
        self.layers = {name: self.layers[name] for name in places}

    def connect(self, source: str, destination: str) -> None:
        """A destination without a port means the layer's first free input."""
        ports = self._ports(destination, "in")
        free = [port for port in ports if port not in self.sources]
        if not free:
            taken = ", ".join(repr(self.sources[port].layer) for port in ports)
            reason = f"it is already fed by {taken}. Disconnect that, or join the two with L.Addition"
            raise ValueError(f"Cannot connect to {destination!r}: {reason if ports else 'it takes no inputs'}.")
        self.sources[free[0]] = self._ports(source, "out")[0]

    def disconnect(self, source: str, destination: str) -> None:
        outputs = self._ports(source, "out")
        connected = [port for port in self._ports(destination, "in") if self.sources.get(port) in outputs]
        if not connected:
            raise ValueError(f"{source!r} is not connected to {destination!r}. See net.connections.")
        for port in connected:
            del self.sources[port]

    def connections(self) -> list[tuple[str, str]]:
        def text(port: Port, side: str, count: int) -> str:
            return f"{port.layer}/{side}{port.place + 1}" if count > 1 else port.layer

        return [
            (
                text(source, "out", self.layers[source.layer].output_count),
                text(to, "in", self.layers[to.layer].input_count),
            )
            for to, source in self.sources.items()
        ]

    def sort(self) -> None:
        """Sort topologically: put each layer after those that feed it, and otherwise keep the order."""
        places = {name: place for place, name in enumerate(self.layers)}
        sorter: graphlib.TopologicalSorter[str] = graphlib.TopologicalSorter(dict.fromkeys(self.layers, ()))
        for to, source in self.sources.items():
            sorter.add(to.layer, source.layer)
        try:
            sorter.prepare()
        except graphlib.CycleError as error:
            cycle = " -> ".join(error.args[1])
            raise ValueError(f"The connections form a cycle: {cycle}. To repeat layers, loop in a Block.") from None
        ready: list[str] = []
        ordered = {}
        while sorter.is_active():
            ready = sorted([*ready, *sorter.get_ready()], key=places.__getitem__)
            name = ready.pop(0)
            ordered[name] = self.layers[name]
            sorter.done(name)
        self.layers = ordered

    def loose_end(self) -> str | None:
        """Return a message that says why the graph cannot run, or None if it can."""
        if not self.inputs:
            return "The network has no input layer. Start it with L.ImageInput, L.FeatureInput or L.SequenceInput."
        used = {source.layer for source in self.sources.values()} | set(self.ends)
        for name, layer in self.layers.items():
            for place in range(layer.input_count):
                if Port(name, place) not in self.sources:
                    port = f"{name}/in{place + 1}" if layer.input_count > 1 else name
                    return f"Nothing feeds {port!r}. Add the connection (source, {port!r})."
        for name in self.layers:
            if name not in used:
                return f"The output of {name!r} goes nowhere. Connect it, or remove the layer."
        for to, source in self.sources.items():
            if source.layer in self.losses:
                return f"{source.layer!r} is an output layer, so nothing can follow it, but {to.layer!r} does."
        return None

    def top_level(self, name: str) -> str:
        if self.find(name)[0] not in self.layers:
            raise ValueError(f"{name!r} is inside a block. Edit the block as a whole.")
        return name

    def _ports(self, text: str, side: str) -> list[Port]:
        name, slash, port = text.partition("/")
        layer = self.layers[self.top_level(name)]
        count = layer.input_count if side == "in" else layer.output_count
        ports = {f"{side}{place + 1}": Port(name, place) for place in range(count)}
        if slash and port not in ports:
            raise ValueError(
                f"{name!r} has the {side}puts {list(ports)}, but no {port!r}. "
                f"A class of your own can have more by setting `{side}put_count`."
            )
        return [ports[port]] if slash else list(ports.values())

    def _new_name(self, layer: Layer, given: set[str | None]) -> str:
        stem = re.sub("[12]d$", "", type(layer).__name__.lower()).replace("fullyconnected", "fc")
        number = 1
        while f"{stem}{number}" in given or f"{stem}{number}" in self.layers:
            number += 1
        return f"{stem}{number}"


def _all_layers(item: Any, path: str) -> Iterator[tuple[str, Layer]]:
    """Like `walk`, but it also goes into networks that have yet to become layers."""
    if is_network(item):
        yield from ((f"{path}/{inner}", layer) for inner, layer in item.graph.walk() if not isinstance(layer, Output))
        return
    for inner, layer in item.walk(path):
        yield inner, layer
        for name, network in layer.networks().items() if isinstance(layer, Block) else ():
            yield from _all_layers(network, f"{inner}/{name}")
