import itertools
from types import SimpleNamespace

from hypothesis import given
from hypothesis import strategies as st

from deeplearn.ops.gpu.schedule import edges_between

ranges = st.tuples(st.integers(0, 20), st.integers(1, 4)).map(lambda pair: (pair[0], sum(pair)))
launches = st.builds(
    SimpleNamespace, reads=st.lists(ranges, max_size=3), writes=st.lists(ranges, min_size=1, max_size=2)
)


def clash(a, b):
    pairs = [*itertools.product(a.writes, b.reads + b.writes), *itertools.product(a.reads, b.writes)]
    return any(set(range(*first)) & set(range(*second)) for first, second in pairs)


@given(st.lists(launches, min_size=1, max_size=12))
def test_kernels_wait_for_all_that_they_clash_with_by_the_fewest_edges(step):
    before = [set() for _ in step]
    for i, j in sorted(edges_between(step), key=lambda edge: (edge[1], -edge[0])):
        assert i < j and clash(step[i], step[j]) and i not in before[j]
        before[j] |= before[i] | {i}
    for i, j in itertools.combinations(range(len(step)), 2):
        assert i in before[j] or not clash(step[i], step[j])
