import numpy as np
import pytest

pytest.importorskip("sklearn")

from sklearn.base import clone
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.svm import SVC
from sklearn.utils.estimator_checks import check_estimator

import deeplearn as dl
from deeplearn import layers as L
from deeplearn import sklearn as sk

ESTIMATORS = [
    sk.MLPClassifier(iters=50),
    sk.RBFClassifier(),
    sk.DeepNetClassifier(rate=0.02, epochs=3),
    sk.NetworkClassifier(epochs=5, learn_rate=0.1),
    sk.NetworkRegressor(epochs=15, solver="adam", learn_rate=0.02),
    sk.FeatureExtractor(sk.RBFClassifier(random_state=0), layer=0),
]


@pytest.mark.parametrize("estimator", ESTIMATORS, ids=lambda estimator: type(estimator).__name__)
def test_estimators_pass_scikit_learns_checks(estimator):
    results = check_estimator(estimator, on_skip=None, on_fail=None)
    assert len(results) > 40
    assert [(r["check_name"], r["exception"]) for r in results if r["status"] == "failed"] == []


@pytest.mark.parametrize(
    ("estimator", "function"),
    [(sk.MLPClassifier, dl.mlp), (sk.RBFClassifier, dl.nnrbf), (sk.DeepNetClassifier, dl.deepnet)],
)
def test_estimators_have_their_functions_defaults(estimator, function):
    defaults = function.__wrapped__.__kwdefaults__
    shared = {name: value for name, value in estimator().get_params().items() if defaults.get(name) is not None}
    assert shared and shared == {name: defaults[name] for name in shared}


def test_an_estimator_gives_what_its_function_gives():
    x, labels = dl.datasets.fruit()
    estimator = sk.MLPClassifier(iters=20, random_state=3).fit(x, labels)
    assert np.array_equal(estimator.predict_proba(x), dl.mlp(x, labels, iters=20, seed=3, verbose=False).predict(x))


def test_a_grid_search_in_two_processes_equals_one_in_this():
    x, labels = dl.datasets.fruit()
    net = dl.Network([L.FeatureInput(2), L.FullyConnected(3), L.Softmax(), L.Classification()], seed=0)
    models = [
        sk.MLPClassifier(iters=200, random_state=0),
        sk.RBFClassifier(random_state=0),
        sk.DeepNetClassifier(epochs=2, random_state=0),
        sk.NetworkClassifier(net, epochs=2, random_state=0),
        make_pipeline(sk.FeatureExtractor(net, 1), SVC()),
    ]
    search = GridSearchCV(make_pipeline(models[0]), {"mlpclassifier": models}, cv=2, error_score="raise")
    here, apart = (clone(search).set_params(n_jobs=jobs).fit(x, labels) for jobs in (1, 2))
    assert np.array_equal(here.cv_results_["mean_test_score"], apart.cv_results_["mean_test_score"])
    assert apart.best_score_ > 0.9


def test_a_network_takes_rows_for_its_images_and_stays_untrained():
    rng = np.random.default_rng(0)
    x, labels = rng.random((20, 4, 4), np.float32), np.arange(20) % 2
    net = dl.Network([L.ImageInput((4, 4)), L.Conv2d(3, 2), L.FullyConnected(2), L.Softmax(), L.Classification()])
    images, rows = (sk.NetworkClassifier(net, epochs=1, random_state=0).fit(X, labels) for X in (x, x.reshape(20, 16)))
    assert np.array_equal(images.predict_proba(x), rows.predict_proba(x.reshape(20, 16)))
    assert net.classes is None
    features = sk.FeatureExtractor(images.model_).fit_transform(x)
    assert np.array_equal(features, images.model_.activations(x, 1, rows=True))


def test_the_features_of_a_toolbox_cnn_are_its_fv():
    x = np.random.default_rng(0).random((8, 8, 5), np.float32)
    cnn = dl.cnnsetup("2c-2s", x, np.eye(5, dtype=np.float32), seed=0)
    images = np.moveaxis(x, -1, 0)
    for X in (images, images.reshape(5, 64)):
        np.testing.assert_allclose(sk.FeatureExtractor(cnn).fit_transform(X), dl.cnnff(cnn, x).fv.T, atol=1e-6)
