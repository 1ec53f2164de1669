"""The ordinary, fully connected network. Read nnff.py and nnbp.py first."""
