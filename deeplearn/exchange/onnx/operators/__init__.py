"""How each ONNX operator becomes layers, a family in each file. They are defined at https://onnx.ai/onnx/operators."""

from deeplearn.exchange.onnx.operators import arithmetic, shapes, values, windows  # which fill OPERATORS
from deeplearn.exchange.onnx.operators.arguments import OPERATORS, call_operator
