"""Rasmus Berg Palm's DeepLearnToolbox for MATLAB: the same functions, fields and conventions."""

from deeplearn.toolbox.by_hand import convn, sigm, sigmrnd, softmax, tanh_opt
from deeplearn.toolbox.cnn.cnnapplygrads import cnnapplygrads
from deeplearn.toolbox.cnn.cnnbp import cnnbp
from deeplearn.toolbox.cnn.cnnff import cnnff
from deeplearn.toolbox.cnn.cnnnumgradcheck import cnnnumgradcheck
from deeplearn.toolbox.cnn.cnnsetup import cnnsetup
from deeplearn.toolbox.cnn.cnntest import cnnpredict, cnntest
from deeplearn.toolbox.cnn.cnntrain import cnntrain
from deeplearn.toolbox.cnn.network import CNN
from deeplearn.toolbox.gradient_check import WrongGradient

__all__ = [name for name, value in list(vars().items()) if callable(value)]
