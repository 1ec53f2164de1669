"""Convolutional autoencoders. Read caeup.py, caedown.py and caebp.py first."""
