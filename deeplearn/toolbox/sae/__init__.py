"""Stacked autoencoders: NNs that each learn to rebuild the codes of the one below."""
