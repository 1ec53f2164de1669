"""For each built-in layer, a strategy for (a layer, the inner shape of one small sample)."""

from hypothesis import strategies as st

from deeplearn import layers as L

ABSTRACT = {"Layer", "Block", "Input", "Output"}
BUILT_IN = {name for name, kind in vars(L).items() if isinstance(kind, type) and issubclass(kind, L.Layer)} - ABSTRACT

two = st.integers(1, 2)
pair, padding = st.tuples(two, two), st.sampled_from([0, 1, "same", (1, 0, 0, 1)])
output = st.sampled_from(["sequence", "last"])
IMAGE, FEATURES, SEQUENCE = st.just((2, 3, 3)), st.just((3,)), st.just((2, 3))
ANY = st.sampled_from([(2, 2, 1), (2,), (2, 2)])


def case(kind, shapes, *arguments, **options):
    def drawn(value):
        return value if isinstance(value, st.SearchStrategy) else st.just(value)

    layers = st.builds(kind, *map(drawn, arguments), **{name: drawn(value) for name, value in options.items()})
    return {kind.__name__: st.tuples(layers, shapes)}


CASES = {
    **case(L.Conv2d, IMAGE, pair, 2, stride=pair, padding=padding, dilation=two, groups=two),
    **case(L.MaxPool2d, IMAGE, 2, stride=pair, padding=padding),
    **case(L.AveragePool2d, IMAGE, 2, stride=pair, padding=padding),
    **case(L.GlobalMaxPool2d, IMAGE),
    **case(L.GlobalAveragePool2d, IMAGE),
    **case(L.FullyConnected, ANY, two),
    **case(L.BatchNorm, st.sampled_from([(2, 2, 2), (3,)])),
    **case(L.GroupNorm, st.sampled_from([(2, 2, 2), (4,)]), two),
    **case(L.CrossChannelNorm, st.just((4, 1, 2)), st.integers(1, 4), alpha=0.5),
    **case(L.ReLU, ANY),
    **case(L.LeakyReLU, ANY, st.sampled_from([0.1, 2])),
    **case(L.ELU, ANY, st.sampled_from([0.5, 1])),
    **case(L.Tanh, ANY),
    **case(L.Sigmoid, ANY),
    **case(L.Softmax, ANY),
    **case(L.Dropout, ANY, st.sampled_from([0.2, 0.5])),
    **case(L.Addition, ANY, st.integers(2, 3)),
    **case(L.Multiplication, ANY, st.integers(2, 3)),
    **case(L.Concatenation, ANY, st.integers(2, 3)),
    **case(L.Scaling, ANY, st.sampled_from([2, (2, 3)]), 1),
    **case(L.Reshape, st.just((2, 2, 3)), st.sampled_from([12, (3, 1, 4)])),
    **case(L.ResidualBlock, st.just((1, 2, 2)), 1, stride=two),
    **case(L.BottleneckBlock, st.just((1, 2, 2)), 1),
    **case(L.ImageInput, IMAGE, (3, 3, 2), mean=(1, 2), std=(2, 4)),
    **case(L.FeatureInput, FEATURES, 3, mean=st.sampled_from([None, 1])),
    **case(L.SequenceInput, SEQUENCE, 2, std=st.sampled_from([None, 2])),
    **case(L.Regression, ANY),
    **case(L.Classification, FEATURES, class_weights=st.sampled_from([None, (1, 2, 3)])),
    **case(L.Conv1d, SEQUENCE, st.integers(1, 3), 2, padding=st.sampled_from(["same", "causal"]), dilation=two),
    **case(L.GlobalAveragePool1d, SEQUENCE),
    **case(L.Embedding, st.just((1, 3)), 2, 4),
    **case(L.LSTM, st.just((1, 3)), two, output=output),
    **case(L.BiLSTM, st.just((1, 3)), 1, output=output),
    **case(L.GRU, st.just((1, 3)), two, output=output),
}
