"""One file for each family of models. A file imports its peer only inside the peer's functions."""
