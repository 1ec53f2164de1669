"""Data sets, folders of pictures, and what is done to a picture before a network sees it."""

from deeplearn.data import datasets
