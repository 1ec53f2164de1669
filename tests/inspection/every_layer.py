"""The table of layer cases as Hypothesis strategies for (a layer, the inner shape of one small sample)."""

from hypothesis import strategies as st

from deeplearn import layers as L
from deeplearn.inspection.layer_cases import LAYER_CASES

ABSTRACT = {"Layer", "Block", "Input", "Output", "LabelOutput"}
BUILT_IN = {name for name, kind in vars(L).items() if isinstance(kind, type) and issubclass(kind, L.Layer)} - ABSTRACT


@st.composite
def drawn(draw, case):
    return case.make(lambda alternatives: draw(st.sampled_from(alternatives)))


CASES = {
    case.kind.__name__: st.one_of([drawn(row) for row in LAYER_CASES if row.kind is case.kind]) for case in LAYER_CASES
}
