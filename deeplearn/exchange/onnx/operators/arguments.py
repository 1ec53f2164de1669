"""How a node reaches the function that reads it.

A function takes the draft, then the node's inputs, then its attributes as keywords with ONNX's defaults. An input that
is annotated `Tensor` must depend on the graph's input, and one annotated `Constant` must not. A node with any
other attribute is refused, so none can be overlooked.
"""

import inspect
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from deeplearn.exchange.onnx.draft import Draft, Tensor
from deeplearn.exchange.onnx.files import Unsupported

Constant = np.ndarray
Ints = Sequence[int]

# Old opsets have these as attributes, and new ones as the inputs that follow x.
FORMER_ATTRIBUTES = {
    "Dropout": ["ratio"],
    "Pad": ["pads", "value"],
    "ReduceMean": ["axes"],
    "Squeeze": ["axes"],
    "Unsqueeze": ["axes"],
}

OPERATORS: dict[str, Callable[..., Tensor]] = {}


def reads(*kinds: str) -> Callable:
    def register(function: Callable[..., Tensor]) -> Callable[..., Tensor]:
        OPERATORS.update(dict.fromkeys(kinds, function))
        return function

    return register


def call_operator(kind: str, draft: Draft, inputs: list[Any], attributes: dict[str, Any]) -> Tensor:
    former = [name for name in FORMER_ATTRIBUTES.get(kind, ()) if name in attributes]
    inputs = [*inputs, *(np.array(attributes[name]) for name in former)]
    attributes = {name: value for name, value in attributes.items() if name not in former}
    _check_arguments(OPERATORS[kind], inputs, attributes)
    return OPERATORS[kind](draft, *inputs, **attributes)


def _check_arguments(function: Any, inputs: list[Any], attributes: dict[str, Any]) -> None:
    parameters = list(inspect.signature(function).parameters.values())[1:]
    keywords = {parameter.name for parameter in parameters if parameter.kind is parameter.KEYWORD_ONLY}
    if unknown := sorted(set(attributes) - keywords):
        raise Unsupported(f"its attribute {unknown[0]!r} is not supported")
    positional = [parameter for parameter in parameters if parameter.name not in keywords]
    for place, x in enumerate(inputs):
        parameter = positional[min(place, len(positional) - 1)]  # the last may be *parts
        if parameter.annotation is not Any and isinstance(x, Tensor) != (parameter.annotation is Tensor):
            wanted = "depend on the network's input" if parameter.annotation is Tensor else "be a constant"
            raise Unsupported(f"its input {place + 1} must {wanted}")


def only(name: str, value: Any, *supported: Any) -> None:
    """Refuse any other value of this attribute."""
    if value not in supported:
        raise Unsupported(f"it has {name}={value!r}, and only {' or '.join(map(repr, supported))} is supported")


def axis_from_0(axis: int, rank: int) -> int:
    """ONNX may count axes from the end."""
    if not -rank <= axis < rank:
        raise ValueError(f"its tensor has no axis {axis}")
    return int(axis) % rank
