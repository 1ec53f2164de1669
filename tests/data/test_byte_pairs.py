"""The byte-pair vocabulary, with a handful of merges."""

import copy
import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import deeplearn as dl
from deeplearn import layers as L
from deeplearn.data import BytePairVocabulary

pytest.importorskip("tokenizers")

TOKENS = BytePairVocabulary([("h", "e"), ("Ġ", "t"), ("t", "h"), ("Ġt", "he"), ("Ã", "©"), ("â", "Ĥ")])


def test_the_earlier_merge_wins_and_no_token_spans_two_words():
    assert TOKENS.split("the theth e") == ["t", "he", " the", "th", " ", "e"]
    assert TOKENS.split("é€<|endoftext|>") == ["é", r"\xe2\x82", r"\xac", "<|endoftext|>"]


@given(st.text())
def test_any_text_comes_back_from_its_numbers_and_from_its_symbols(text):
    assert TOKENS.decode(TOKENS.encode(text)) == text == TOKENS.join(TOKENS.split(text))


def test_a_character_that_lacks_bytes_becomes_one_replacement_character():
    assert TOKENS.decode(TOKENS.encode("a€")[:-1]) == "a\N{REPLACEMENT CHARACTER}"


def test_the_symbols_stay_distinct_as_numpy_labels():
    assert np.array(TOKENS.symbols).tolist() == list(TOKENS.symbols) and len(set(TOKENS.symbols)) == 256 + 6 + 1


def test_it_is_stored_with_a_network_and_shared_by_its_copies(tmp_path):
    net = dl.Network([L.SequenceInput(TOKENS, one_hot=False), L.Embedding(2, len(TOKENS))], seed=0)
    expected = net.predict("the é")
    dl.save(net, tmp_path / "net.npz")
    for other in (dl.load(tmp_path / "net.npz"), pickle.loads(pickle.dumps(net))):
        assert other[0].vocabulary.merges == TOKENS.merges
        np.testing.assert_array_equal(other.predict("the é"), expected)
    assert copy.deepcopy(net)[0].vocabulary is TOKENS and "263 tokens" in repr(net)


def test_a_target_number_means_that_token_and_not_its_digits():
    ending = [L.FullyConnected(len(TOKENS)), L.Softmax(), L.Classification(classes=TOKENS.symbols)]
    net = dl.Network([L.SequenceInput(TOKENS), *ending], seed=0)
    assert net.trace("ab", [7, 8]).loss == net.trace("ab", TOKENS.decode([7, 8])).loss != net.trace("ab", "78").loss
    with pytest.raises(ValueError, match=r"targets must hold .* from 0 to 262, but sequence 0 has 263"):
        net.trace("ab", [7, 263])


def test_unknown_tokens_and_impossible_merges_are_explained():
    for number in (-1, 263, 0.5):
        with pytest.raises(ValueError, match=f"0 to 262, but not {number}"):
            TOKENS.decode([number])
    with pytest.raises(ValueError, match="'cat' is not one of the vocabulary's tokens"):
        TOKENS.number_of("cat")
    with pytest.raises(ValueError, match="at position 1, which is not a character"):
        TOKENS.encode("a\udc80")
    with pytest.raises(ValueError, match="two earlier ones"):
        BytePairVocabulary([("t", "he")])


def test_targets_that_are_shifted_by_a_character_are_refused():
    K, text = len(TOKENS), "at the the end"
    layers = [L.SequenceInput(TOKENS, one_hot=False), L.Embedding(2, K), L.FullyConnected(K)]
    with pytest.raises(ValueError, match="Encode first, and then shift"):
        dl.train(dl.Network([*layers, L.Softmax(), L.Classification()]), [text[2:-1]], [text[3:]], verbose=False)
