"""Networks of layers: their graph, the tape that runs them backward, and their training."""

from deeplearn.network.network import Network
from deeplearn.network.train import train
