import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import deeplearn as dl


@given(st.text("abc \n$é", min_size=1))
def test_decoding_undoes_encoding_also_after_storing(text):
    letters = dl.Vocabulary.from_description(dl.Vocabulary(text).description())
    assert letters.decode(letters.encode(text)) == text
    np.testing.assert_array_equal(letters.one_hot(text), dl.dummyvar(text))


def test_an_accent_is_one_symbol_however_it_was_typed():
    assert dl.Vocabulary("caf\u00e9").encode("cafe\u0301").tolist() == [1, 0, 2, 3]


def test_dummyvar_keeps_the_order_of_its_categories_and_unused_ones():
    assert dl.dummyvar(["b", "a"], ["c", "b", "a"]).tolist() == [[0, 1, 0], [0, 0, 1]]
    assert dl.dummyvar([7, 3, 7]).tolist() == [[0, 1], [1, 0], [0, 1]]
    with pytest.raises(ValueError, match="Value 2 is 'x'"):
        dl.dummyvar("abx", "ab")
    with pytest.raises(ValueError, match="finite"):
        dl.dummyvar([1, np.nan])


def test_the_sequence_sets_have_their_published_sizes():
    x, y, test_x, test_y = dl.datasets.japanese_vowels()
    lengths = [len(item) for item in x + test_x]
    assert (len(x), len(test_x), min(lengths), max(lengths)) == (270, 370, 7, 29)
    assert np.bincount(y).tolist() == [0] + [30] * 9 and set(test_y) == set(y)
    assert dl.datasets.airline_passengers()[[0, 143]].tolist() == [112, 432] and dl.datasets.el_nino().shape == (732,)
    assert dl.datasets.text("austen").startswith("It is a truth") and "Ishmael" in dl.datasets.text("melville")[:30]
