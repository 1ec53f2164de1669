"""The convolutional network. Read cnnff.py and cnnbp.py first."""
