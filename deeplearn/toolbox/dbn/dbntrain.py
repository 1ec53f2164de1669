"""Training a stack of RBMs from the bottom up."""

from typing import Any

from deeplearn.toolbox import running
from deeplearn.toolbox.dbn.network import DBN, RBM
from deeplearn.toolbox.dbn.rbmtrain import rbmtrain
from deeplearn.toolbox.dbn.rbmup import rbmup


@running.trainer
def dbntrain(
    dbn: DBN,
    x: Any,
    *,
    batchsize: int = 100,
    numepochs: int = 1,
    shuffle: bool = True,
    seed: int | None = None,
    verbose: bool = True,
    device: str = "auto",
) -> DBN:
    """Return a trained copy. Each RBM learns from the hidden probabilities of the one below."""
    options: dict[str, Any] = {"batchsize": batchsize, "numepochs": numepochs, "shuffle": shuffle, "verbose": verbose}

    def train(below: list[RBM], rbm: RBM, seed: int) -> RBM:
        nonlocal x
        if below:
            x = rbmup(below[-1], x, device=device)
        return rbmtrain(rbm, x, seed=seed, device=device, **options)

    return DBN.checked(dbn).trained_in_turn(train, seed)
