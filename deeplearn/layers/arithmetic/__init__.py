"""What each built-in layer answers to `dl.explain`: the NumPy lines behind one of its numbers.

A layer's method `explain(at)` returns the lines as text. They may read `layer`, `record` (the layer's own part of
`net.trace`, with the samples first) and `trace`, and they end with `result = ...`. Each line with a comment is shown
with its value; one that has three axes is shown as a stack of grids.
"""

from deeplearn.layers.arithmetic.ends import classification, normalized_input, regression
from deeplearn.layers.arithmetic.merges import addition, concatenation, multiplication
from deeplearn.layers.arithmetic.norms import batch_norm, cross_channel_norm, group_norm
from deeplearn.layers.arithmetic.products import dense
from deeplearn.layers.arithmetic.question import Question
from deeplearn.layers.arithmetic.recurrent import gru, lstm
from deeplearn.layers.arithmetic.steps import conv1d, embedding, mean_of_steps
from deeplearn.layers.arithmetic.values import activation, dropout, reshape, scaling, softmax
from deeplearn.layers.arithmetic.windows import conv, max_pool, mean_pool
