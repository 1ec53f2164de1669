"""dl.explore: one HTML page that holds a few samples' way through a network."""

from deeplearn.inspection.explorer.page import Page, explore
