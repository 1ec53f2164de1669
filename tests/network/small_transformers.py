"""Three small transformers, and data for them. Their weights are random, so that no 0 or 1 hides a mistake."""

import numpy as np

import deeplearn as dl
from deeplearn import layers as L

SYMBOLS, WIDTH, HEADS, CONTEXT = 7, 8, 2, 11


def scrambled(net):
    rng = np.random.default_rng(0)
    for _, layer in net.graph.walk():
        for name in layer.parameter_names:
            array = getattr(layer, name)
            setattr(layer, name, array + rng.normal(0, 0.2, array.shape))
    return net


def classifying(head):
    return [head, L.Softmax(), L.Classification(classes=range(SYMBOLS))]


def gpt(tied=False, dtype=np.float64, start=None):
    layers = [
        start or L.SequenceInput(1),
        L.Embedding(WIDTH, SYMBOLS, name="embedding"),
        L.PositionEmbedding(CONTEXT, name="positions"),
        L.TransformerBlock(HEADS, causal=True, name="first"),
        L.TransformerBlock(HEADS, causal=True, name="second"),
        L.LayerNorm(name="norm"),
    ]
    head = L.Unembedding(SYMBOLS, tied_to="embedding", name="head") if tied else L.FullyConnected(SYMBOLS, name="head")
    end = [head, L.Softmax(), L.Classification(classes=start.vocabulary.symbols)] if start else classifying(head)
    return scrambled(dl.Network([*layers, *end], seed=0, dtype=dtype))


def vit(class_token=True, dtype=np.float64):
    layers = [
        L.ImageInput((4, 6, 2), normalization="none"),
        L.Conv2d(2, WIDTH, stride=2, name="patches"),
        L.Tokens(class_token=class_token, name="tokens"),
        L.PositionEmbedding(6 + class_token, name="positions"),
        L.TransformerBlock(HEADS, exact_gelu=class_token, epsilon=1e-6, name="block"),
        L.LayerNorm(name="norm"),
        L.FirstToken() if class_token else L.GlobalAveragePool1d(),
    ]
    return scrambled(dl.Network([*layers, *classifying(L.FullyConnected(SYMBOLS, name="head"))], seed=0, dtype=dtype))


def translator(dtype=np.float64):
    """The encoder is narrower than the decoder."""
    encoder = [
        L.SequenceInput(1, name="source"),
        L.Embedding(6, SYMBOLS, name="source_embedding"),
        L.PositionEmbedding(CONTEXT, sinusoidal=True, name="source_positions"),
        L.TransformerBlock(HEADS, name="encoder"),
    ]
    decoder = [
        L.SequenceInput(1, name="target"),
        L.Embedding(WIDTH, SYMBOLS, name="embedding"),
        L.PositionEmbedding(CONTEXT, name="positions"),
        L.TransformerBlock(HEADS, causal=True, cross_attention=True, name="decoder"),
        *classifying(L.FullyConnected(SYMBOLS, name="head")),
    ]
    return scrambled(dl.Network([encoder, decoder], [("encoder", "decoder/in2")], seed=0, dtype=dtype))


def symbols(*lengths, seed=0):
    """Sequences (T, 1) of these lengths."""
    rng = np.random.default_rng(seed)
    return [rng.integers(SYMBOLS, size=(length, 1)) for length in lengths]


def labels_for(sequences):
    return [(steps[:, 0] + np.arange(len(steps))) % SYMBOLS for steps in sequences]


def example(kind, dtype=np.float64):
    """Return a network, a batch and its targets. Sequences differ in length."""
    x = symbols(5, 9, 1, CONTEXT)
    if "gpt" in kind:
        return gpt("tied" in kind, dtype), x, labels_for(x)
    if "vit" in kind:
        return vit("class" in kind, dtype), np.random.default_rng(0).normal(size=(4, 4, 6, 2)), np.arange(4)
    return translator(dtype), (symbols(7, 2, 6, 3, seed=1), x), labels_for(x)


KINDS = ["gpt", "tied gpt", "vit", "vit with a class token", "translator"]
