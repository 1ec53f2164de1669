"""The accuracy of transfer from ResNet-18 to flowers: python -m benchmarks.flowers_transfer [FOLDER]

It takes the first 200 pictures of each class, and splits them 70/30 at random. 300 test pictures cannot settle a
difference of two points, so it also tests on the pictures that are left. Layers up to res4b stay frozen, so their
output is computed only once.
"""

import sys

import numpy as np

import deeplearn as dl
from deeplearn import layers as L


def accuracies(net, images, seeds=(0, 1, 2)):
    """For each split, [[linear, fine-tuned] on its 30%, [linear, fine-tuned] on the further pictures]."""
    chosen, rest = images.split_each_label(200, shuffle=False)
    _, _, further = rest.split_each_label(140, 100, seed=99)  # the settings were chosen on the first two parts
    x, further_x = (np.ascontiguousarray(net.activations(part, "res4b", batch_size=32)) for part in (chosen, further))
    last_stage = dl.Network([L.ImageInput(x.shape[1:], normalization="none"), *net.layers[11:]])
    features, further_features = (last_stage.activations(maps, "pool5", rows=True) for maps in (x, further_x))
    for seed in seeds:
        training, test = dl.data.splits.split_each_label(chosen.labels, [0.7], np.random.default_rng(seed))
        labels, options = chosen.labels[training], {"solver": "adam", "seed": seed, "verbose": False}

        layers = [L.FeatureInput(512, normalization="zerocenter"), L.FullyConnected(5), L.Softmax(), L.Classification()]
        linear = dl.Network(layers, seed=seed)
        linear = dl.train(linear, features[training], labels, learn_rate=0.01, epochs=100, l2=1 / 700, **options)

        tuned = dl.models.replace_head(last_stage, classes=5, learn_rate_factor=3, seed=seed)
        tuned = dl.train(tuned, x[training], labels, learn_rate=0.001, epochs=3, batch_size=32, **options)

        tests = (features[test], x[test], chosen.labels[test]), (further_features, further_x, further.labels)
        yield [[np.mean(linear.classify(f) == true), np.mean(tuned.classify(m) == true)] for f, m, true in tests]


if __name__ == "__main__":
    flowers = dl.ImageFolder(sys.argv[1]) if sys.argv[1:] else dl.datasets.flowers()
    for on_test, on_further in accuracies(dl.models.pretrained("resnet18"), flowers):
        print("Linear {:.1%}, fine-tuned {:.1%}. On further pictures {:.1%}, {:.1%}".format(*on_test, *on_further))
