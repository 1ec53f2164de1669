"""What in an image decides a network's answer, and what a unit looks for.

Each function takes a Network or a toolbox CNN, and images as that network does. A map is (N, H, W), for
`dl.plot.heatmaps`. `label` is one class, or one for each image; by default it is the network's own answer. A class's
score is taken before the softmax or the sigmoid, whose flat ends would hide its gradient.

Sources: Simonyan, Vedaldi and Zisserman (2014) for saliency and the most exciting input; Zeiler and Fergus (2014) for
occlusion; Selvaraju and others (2017) for Grad-CAM.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np

from deeplearn import checks, ops
from deeplearn.inspection.twins import as_layers, layer_name
from deeplearn.inspection.watching import Watcher
from deeplearn.layers import Context, ImageInput, Softmax, Value
from deeplearn.layers.activation import _Activation
from deeplearn.network import Network
from deeplearn.network.data import samples_first
from deeplearn.network.forward import forward

BATCH_SIZE = 16


@checks.suggests_options
def saliency(net: Any, x: Any, label: Any = None) -> np.ndarray:
    """|d score / d pixel|, the largest over the channels."""
    net, images, classes = _prepared(net, x, label)
    parts = [abs(tape.gradient(pixels)).max(axis=0) for tape, pixels in _passes(net, images, classes)]
    return np.concatenate(parts, -1).transpose(2, 0, 1)


@checks.suggests_options
def gradcam(net: Any, x: Any, label: Any = None, *, layer: str | int | None = None) -> np.ndarray:
    """max(0, sum over k of a[k] * the mean of d score / d a[k]) for a layer's maps a, enlarged to the image's size.

    By default the layer is the last whose maps have more than one pixel.
    """
    from scipy import ndimage

    layer = None if layer is None else layer_name(net, layer)
    net, images, classes = _prepared(net, x, label)
    shapes = {path: extents[0].shape for path, extents in net.ready().extents.items()}
    with_maps = [path for path, shape in shapes.items() if len(shape) == 3 and shape[1:] != (1, 1)]
    path = [name for name in net.graph.layers if name in with_maps][-1] if layer is None else net.graph.find(layer)[0]
    checks.one_of("Grad-CAM needs maps, so its layer", path, with_maps)
    parts = []
    for tape, _ in _passes(net, images, classes):
        a = _output(tape, path)
        parts.append(np.maximum((tape.gradient(a).mean(axis=(1, 2), keepdims=True) * a.array).sum(axis=0), 0))
    coarse = np.concatenate(parts, -1).transpose(2, 0, 1)
    return ndimage.zoom(coarse, np.divide(images.shape[:3], coarse.shape), order=1, mode="nearest", grid_mode=True)


@checks.suggests_options
def occlusion(
    net: Any,
    x: Any,
    label: Any = None,
    *,
    size: int | None = None,
    stride: int | None = None,
    fill: float | None = None,
) -> np.ndarray:
    """How far the class's output falls when a square is covered, averaged over the squares that hold each pixel.

    By default a square is a fifth of the image's side, moves by a third of its own, and has the image's mean colour.
    """
    net, images, classes = _prepared(net, x, label)
    _, H, W, _ = images.shape
    size = min(H, W, checks.whole_number("size", max(1, min(H, W) // 5) if size is None else size))
    stride = min(size, checks.whole_number("stride", max(1, size // 3) if stride is None else stride))
    tops, lefts = (sorted({*range(0, side - size, stride), side - size}) for side in (H, W))
    falls, counts = np.zeros(images.shape[:3]), np.zeros(images.shape[:3])
    for n, (image, k) in enumerate(zip(images, classes, strict=True)):
        whole = net.predict(image[None]).flat[k]
        for top in tops:
            squares = [np.s_[top : top + size, left : left + size] for left in lefts]
            covered = np.repeat(image[None], len(squares), axis=0)
            for copy, square in zip(covered, squares, strict=True):
                copy[square] = image.mean(axis=(0, 1)) if fill is None else fill
            for outputs, square in zip(net.predict(covered), squares, strict=True):
                falls[n][square] += whole - outputs.flat[k]
                counts[n][square] += 1
    return falls / counts


@checks.suggests_options
def most_exciting(
    net: Any, layer: str | int, unit: int, *, steps: int = 100, smoothing: float = 0.4, seed: int = 0
) -> np.ndarray:
    """An image (H, W, C) that raises a unit, or the middle of a map, found by gradient ascent from grey noise.

    Pixels stay between 0 and the largest value in training. Each step blurs the image by `smoothing` pixels. A unit
    that squashes is raised by its input.
    """
    from scipy import ndimage

    layer = layer_name(net, layer)
    net = as_layers(net)[0]
    start, path = _image_input(net), _before_squashing(net, net.graph.find(layer)[0])
    checks.one_of("unit", unit, range(net.ready().extents[path][0].shape[0]))
    smoothing, brightest = checks.number("smoothing", smoothing), start.largest or 1
    image = np.random.default_rng(seed).uniform(0.4, 0.6, (1, *start.size))
    for _ in range(checks.whole_number("steps", steps)):
        [(tape, pixels)] = _passes(net, (brightest * image).astype(net.dtype), np.array([unit]), path, only_middle=True)
        uphill = samples_first(tape.gradient(pixels))
        image = ndimage.gaussian_filter(image, (0, smoothing, smoothing, 0))
        image = np.clip(image + 0.05 * uphill / (np.sqrt(np.mean(uphill**2)) or 1), 0, 1)
    return brightest * image[0]


def _prepared(net: Any, x: Any, label: Any) -> tuple[Network, np.ndarray, np.ndarray]:
    """The network as layers, the images as floats (N, H, W, C), and the place of each one's class."""
    net, x, _ = as_layers(net, x)
    start = _image_input(net)
    scores = net.predict(x)
    images = start.samples_first(x, False)[np.arange(len(scores))]
    images = (images / 255 if images.dtype == np.uint8 else images).astype(net.dtype)
    scores = scores.reshape(len(images), -1)
    if label is None:
        return net, images, scores.argmax(axis=1)
    known = list(range(scores.shape[1])) if net.classes is None else net.classes.tolist()
    if np.size(label) not in (1, len(images)):
        raise ValueError(f"Give one label, or one for each of the {len(images)} images, not {np.size(label)}.")
    places = [known.index(checks.one_of("label", each, known)) for each in np.ravel(label).tolist()]
    return net, images, np.broadcast_to(places, len(images))


def _image_input(net: Network) -> ImageInput:
    start, *others = net.graph.inputs.values()
    if others or not isinstance(start, ImageInput) or len(net.graph.ends) > 1:
        raise ValueError("This needs a network with one ImageInput and one output.")
    return start


def _before_squashing(net: Network, path: str) -> str:
    while path in net.graph.layers and (path in net.graph.losses or isinstance(net[path], Softmax | _Activation)):
        path = net.graph.feeding(path)[0].layer
    return path


def _passes(
    net: Network, images: np.ndarray, units: np.ndarray, path: str = "", only_middle: bool = False
) -> Iterator[tuple[Any, Value]]:
    """For each batch, the tape after a backward pass from one unit of each image, and the value of its pixels."""
    path = path or _before_squashing(net, net.graph.ends[0])
    [name] = net.graph.inputs
    for first in range(0, len(images), BATCH_SIZE):
        batch, chosen = images[first : first + BATCH_SIZE], units[first : first + BATCH_SIZE]
        with ops.using("auto"):  # with no work declared, this stays off the GPU
            tape = Watcher(net.graph.walk(), Context())
            forward(net.graph, tape, {name: [samples_first(batch).copy()]}, keep=[path.partition("/")[0]])
            score = _output(tape, path)
            tape.d[score.key] = np.zeros(score.shape, net.dtype)
            middle = [length // 2 for length in score.shape[1:-1]]  # of a map
            place: Any = middle if only_middle else [...]
            tape.d[score.key][chosen, *place, np.arange(len(batch))] = 1
            tape.backward()
        yield tape, tape.seen[0].x[0]


def _output(tape: Watcher, path: str) -> Value:
    return [seen.y[0] for seen in tape.seen if seen.path == path][-1]
