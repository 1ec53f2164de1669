"""Matrix products, sums and products of branches, and arithmetic with constants."""

import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from deeplearn import layers as L
from deeplearn.exchange.onnx.draft import Draft, Tensor
from deeplearn.exchange.onnx.files import Unsupported
from deeplearn.exchange.onnx.operators.arguments import Constant, only, reads


@reads("Gemm")
def gemm(
    draft: Draft,
    x: Tensor,
    w: Constant,
    b: Constant | None = None,
    *,
    alpha: float = 1,
    beta: float = 1,
    transA: int = 0,
    transB: int = 0,
) -> Tensor:
    only("transA", transA, 0)
    y = mat_mul(draft, x, w.T if transB else w)
    return draft.affine(y, alpha, 0 if b is None else beta * b)


@reads("MatMul")
def mat_mul(draft: Draft, x: Tensor, w: Constant) -> Tensor:
    if len(x.dims) != 1 or w.ndim != 2:
        raise Unsupported(f"it multiplies samples of {x.dims} by {w.shape}, and not rows by a matrix")
    if x.dims[0] != len(w):
        raise ValueError(f"its weights of {w.shape} do not suit {x.dims[0]} features")
    units = w.shape[1]
    weights = np.moveaxis(w.T.reshape(units, *draft.shapes[x.layer]), 1, -1)  # FullyConnected reads (H, W, C)
    return draft.add(L.FullyConnected(units), x, weights=weights.reshape(units, -1), bias=np.zeros(units))


def _merged(draft: Draft, kind: Callable[[int], L.Layer], parts: Sequence[Tensor]) -> Tensor:
    if len({x.dims for x in parts}) > 1:
        dims = max((x.dims for x in parts), key=math.prod)
        if not all(x.dims in (dims, (*dims[:1], *[1] * (len(dims) - 1))) for x in parts):
            raise Unsupported(f"it broadcasts between samples of {' and '.join(str(x.dims) for x in parts)}")
        return draft.add(kind(len(parts)), *map(draft.shaped, parts), dims=dims)  # one number a channel, over a map
    if len(parts) == 1:
        return parts[0]
    alike = [draft.shaped(x, draft.shapes[parts[0].layer]) for x in parts]
    return draft.add(kind(len(parts)), *alike, dims=parts[0].dims)


def _tensors_and_constants(parts: Sequence[Any]) -> tuple[list[Tensor], list[Constant]]:
    return [x for x in parts if isinstance(x, Tensor)], [x for x in parts if not isinstance(x, Tensor)]


@reads("Add", "Sum")
def add(draft: Draft, *parts: Any) -> Tensor:
    tensors, constants = _tensors_and_constants(parts)
    total = _merged(draft, L.Addition, tensors)
    for constant in constants:
        total = draft.affine(total, 1, constant)
    return total


@reads("Sub")
def sub(draft: Draft, a: Any, b: Any) -> Tensor:
    return add(draft, a, draft.affine(b, -1, 0) if isinstance(b, Tensor) else -b)


@reads("Mul")
def mul(draft: Draft, a: Any, b: Any) -> Tensor:
    tensors, constants = _tensors_and_constants([a, b])
    for x, gate in itertools.permutations(tensors, 2):
        is_sigmoid_of_x = isinstance(draft.layers[gate.layer], L.Sigmoid) and draft.sources[gate.layer] == [x.layer]
        if is_sigmoid_of_x and gate.dims == x.dims:
            return draft.add(L.SiLU(), x, dims=x.dims)  # which ONNX writes as x sigmoid(x)
    product = _merged(draft, L.Multiplication, tensors)
    return draft.affine(product, constants[0], 0) if constants else product


@reads("Div")
def div(draft: Draft, x: Tensor, divisor: Constant) -> Tensor:
    with np.errstate(divide="ignore"):  # and an infinite factor is refused
        return draft.affine(x, 1 / divisor.astype(float), 0)
