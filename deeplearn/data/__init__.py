"""Data sets, readers of pictures, tables and sounds, and the preprocessing of inputs."""

from deeplearn.data import datasets
from deeplearn.data.augmentation import Augmenter
from deeplearn.data.byte_pairs import BytePairVocabulary
from deeplearn.data.drawn_digit import read_digit
from deeplearn.data.filters import conv2, imfilter, mat2gray
from deeplearn.data.image_folder import ImageFolder, as_folder
from deeplearn.data.picture_files import BrokenPicture
from deeplearn.data.preparation import Preparation
from deeplearn.data.sequences import cut
from deeplearn.data.vocabulary import Vocabulary, dummyvar
