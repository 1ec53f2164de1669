import numpy as np
import pandas as pd
import pytest

import deeplearn as dl
from deeplearn import layers as L


@pytest.mark.parametrize("classes", [[1, 2, 3], ["cat", "dog", "eel"]])
def test_the_columns_of_dummies_name_the_classes(classes):
    x, labels = np.tile(np.eye(3), (4, 1)), np.tile(classes, 4)
    net = dl.Network([L.FeatureInput(3), L.FullyConnected(3), L.Softmax(), L.Classification()], seed=0)
    dummies = pd.get_dummies(labels)
    net = dl.train(net, x, dummies, learn_rate=0.5, verbose=False)
    net = dl.train(net, x, dummies[classes[::-1]], learn_rate=0.5, verbose=False)
    assert np.array_equal(net.classify(x), labels)
