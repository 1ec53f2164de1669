"""Predicting with what mlp, nnrbf and deepnet give; and the scikit-learn estimators."""

import warnings

import numpy as np

import deeplearn as dl
from benchmarks import pytorch
from benchmarks.workload import Trial
from benchmarks.workloads import deepnet
from benchmarks.workloads.table_classifiers import table, workload

QUIET = {"verbose": False, "seed": 0}


def trial(predict):
    return Trial(predict, lambda: predict()[:50])


def table_prediction(setting, kind, count):
    """PyTorch gets the scaling folded into its first layer. The Gaussian units are in float64 on both sides."""
    x, labels = table(max(count, 2000), 103, 8)
    p = (
        dl.nnrbf(x[:2000], labels[:2000], **QUIET)
        if kind == "nnrbf"
        else dl.mlp(x[:2000], labels[:2000], 37, iters=20, **QUIET)
    )
    x = x[:count]
    if setting is None:
        return trial(lambda: p.predict(x, device="cpu"))

    import torch
    from torch.nn import functional as F

    if kind == "nnrbf":
        std, widths, weights, bias = map(torch.tensor, (p[0].std, p[0].widths, p[1].weights, p[1].bias))
        centres, factors = torch.tensor(p[0].centres) / std, -0.5 / widths**2

        def model(x):
            d = torch.cdist(x / std, centres, compute_mode="use_mm_for_euclid_dist")
            return F.linear(d.square_().mul_(factors).exp_(), weights, bias)

    else:
        scaled = p[1].w1 / p[0].std
        w1, b1, w2, b2 = (torch.tensor(w).float() for w in (scaled, p[1].b1 - scaled @ p[0].mean, p[1].w2, p[1].b2))

        def model(x):
            return F.linear(F.elu_(F.linear(x, w1, b1)), w2, b2).softmax(1)

    return trial(
        torch.inference_mode()(lambda: torch.cat([model(part) for part in torch.from_numpy(x).split(4096)]).numpy())
    )


def deepnet_prediction(setting, count):
    x, labels, _, _ = deepnet.digits(max(20, count // 8))
    p, x = dl.deepnet(x[:: len(x) // 100], labels[:: len(x) // 100], deepnet.ARCHITECTURE, epochs=1, **QUIET), x[:count]
    if setting is None:
        return trial(lambda: p.predict(x, device="cpu"))

    import torch

    model, x = pytorch.tuned(setting, deepnet.torch_twin(p.fold()), torch.tensor(x)[:, None])
    return trial(torch.inference_mode()(lambda: torch.cat([model(part) for part in x.split(250)]).softmax(1).numpy()))


def estimator(threads, kind, rows, epochs):
    """Fit and score, on float64 rows. The two sides start from other weights, so the answer is the accuracy."""
    x, labels = table(rows, 31, 4)
    x = x.astype(float)
    if threads is None and kind == "mlp":
        model = dl.sklearn.MLPClassifier(32, iters=epochs, batch=128, tsfrac=0, test_each=epochs, random_state=0)
    elif threads is None:
        model = dl.sklearn.NetworkClassifier(solver="adam", learn_rate=0.01, epochs=epochs, random_state=0)
    else:
        from sklearn.neural_network import MLPClassifier
        from sklearn.pipeline import make_pipeline
        from sklearn.preprocessing import StandardScaler
        from threadpoolctl import threadpool_limits

        warnings.simplefilter("ignore")  # about stopping at max_iter
        threadpool_limits(threads or None)
        rule = {"solver": "sgd", "learning_rate_init": 0.3, "momentum": 0.8, "nesterovs_momentum": False}
        rule = rule if kind == "mlp" else {"solver": "adam", "learning_rate_init": 0.01}
        peer = MLPClassifier((32,), batch_size=128, max_iter=epochs, n_iter_no_change=10**9, random_state=0, **rule)
        model = make_pipeline(StandardScaler(), peer)
    return Trial(*[lambda: np.mean(model.fit(x, labels).predict(x) == labels)] * 2)


WORKLOADS = [
    *(
        pytorch.row(f"predict, {kind}, {count:,}", table_prediction, ("eager",), kind=kind, count=count)
        for kind in ("mlp", "nnrbf")
        for count in (1, 100_000)
    ),
    *(pytorch.row(f"predict, deepnet, {count:,}", deepnet_prediction, count=count) for count in (1, 8000)),
    *(
        workload(f"sklearn.{name}, {rows:,} x 31", estimator, 0.8, 0.03, kind=kind, rows=rows, epochs=epochs)
        for name, kind in (("MLPClassifier", "mlp"), ("NetworkClassifier", "network"))
        for rows, epochs in ((301, 30), (30_001, 5))
    ),
]
