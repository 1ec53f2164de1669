"""Files of arrays and plain descriptions. Nothing here knows what a network is."""

from deeplearn.io import store
from deeplearn.io.atomic import replacing
