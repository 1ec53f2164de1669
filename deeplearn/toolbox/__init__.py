"""Rasmus Berg Palm's DeepLearnToolbox for MATLAB: the same functions, fields and conventions."""

from deeplearn.toolbox import plot_methods
from deeplearn.toolbox.by_hand import convn, sigm, sigmrnd, softmax, tanh_opt
from deeplearn.toolbox.cae.caeapplygrads import caeapplygrads
from deeplearn.toolbox.cae.caebp import caebbp, caebp
from deeplearn.toolbox.cae.caedown import caedown
from deeplearn.toolbox.cae.caenumgradcheck import caenumgradcheck
from deeplearn.toolbox.cae.caetrain import caetrain, scaetrain
from deeplearn.toolbox.cae.caeup import caeup
from deeplearn.toolbox.cae.network import CAE, SCAE
from deeplearn.toolbox.cae.scaesetup import scaesetup
from deeplearn.toolbox.cnn.cnnapplygrads import cnnapplygrads
from deeplearn.toolbox.cnn.cnnbp import cnnbp
from deeplearn.toolbox.cnn.cnnff import cnnff
from deeplearn.toolbox.cnn.cnnnumgradcheck import cnnnumgradcheck
from deeplearn.toolbox.cnn.cnnsetup import cnnsetup
from deeplearn.toolbox.cnn.cnntest import cnnpredict, cnntest
from deeplearn.toolbox.cnn.cnntrain import cnntrain
from deeplearn.toolbox.cnn.network import CNN
from deeplearn.toolbox.dbn.dbnsample import dbnsample
from deeplearn.toolbox.dbn.dbnsetup import dbnsetup
from deeplearn.toolbox.dbn.dbntrain import dbntrain
from deeplearn.toolbox.dbn.dbnunfoldtonn import dbnunfoldtonn
from deeplearn.toolbox.dbn.network import DBN, RBM
from deeplearn.toolbox.dbn.rbmstep import rbmstep
from deeplearn.toolbox.dbn.rbmtrain import rbmtrain
from deeplearn.toolbox.dbn.rbmup import rbmdown, rbmup
from deeplearn.toolbox.gradient_check import WrongGradient
from deeplearn.toolbox.nn.network import NN
from deeplearn.toolbox.nn.nnapplygrads import nnapplygrads
from deeplearn.toolbox.nn.nnbp import nnbp
from deeplearn.toolbox.nn.nnchecknumgrad import nnchecknumgrad
from deeplearn.toolbox.nn.nneval import nneval
from deeplearn.toolbox.nn.nnff import nnff
from deeplearn.toolbox.nn.nnsetup import nnsetup
from deeplearn.toolbox.nn.nntest import nnoutput, nnpredict, nntest
from deeplearn.toolbox.nn.nntrain import nntrain
from deeplearn.toolbox.sae.network import SAE
from deeplearn.toolbox.sae.saesetup import saesetup
from deeplearn.toolbox.sae.saetrain import saetrain
from deeplearn.toolbox.sae.saeunfoldtonn import saeunfoldtonn
from deeplearn.toolbox.utilities import (
    allcomb,
    expand,
    flipall,
    fliplrf,
    flipudf,
    im2patches,
    normalize,
    patches2im,
    visualize,
    whiten,
    zscore,
)

CNN.BUILT_IN_PASSES = (cnnff, cnnbp)  # set here, because a student's copies of their files have the same text

__all__ = [name for name, value in list(vars().items()) if callable(value)]
