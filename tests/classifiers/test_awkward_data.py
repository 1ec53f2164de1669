import numpy as np
import pandas as pd
import pytest

import deeplearn as dl


def test_units_and_offsets_of_features_do_not_matter(train, fruit):
    x, labels = fruit
    other = x * [1e-9, 1e3] + [0, 1e12]
    np.testing.assert_allclose(train(other, labels).predict(other), train(x, labels).predict(x), atol=2e-3)


def test_a_constant_feature_has_no_say(train, fruit):
    x, labels = fruit
    p = train(np.c_[x, np.full(260, 0.1)], labels)
    assert np.array_equal(p.predict(np.c_[x, np.full(260, 0.1)]), p.predict(np.c_[x, np.full(260, 1e6)]))
    assert np.mean(p.classify(np.c_[x, np.zeros(260)]) == labels) > 0.93


def test_repeated_rows_and_classes_of_one_row_are_learnt(train):
    x, labels = np.repeat([[0, 0], [0, 1], [5, 5], [9, 0]], [30, 30, 2, 1], axis=0), np.repeat([7, 8, 9], [60, 2, 1])
    assert np.array_equal(train(x, labels).classify(x), labels)


def test_a_very_rare_class_is_not_lost(train):
    rng = np.random.default_rng(0)
    x, labels = np.r_[rng.normal(size=(4000, 3)), rng.normal(5, 0.5, (8, 3))], np.repeat([False, True], [4000, 8])
    assert dl.mean_class_error(labels, train(x, labels).classify(x)) < 0.01


def test_any_layout_gives_the_same_and_arguments_stay(train, fruit):
    x, labels = (part.copy() for part in fruit)
    x.flags.writeable = labels.flags.writeable = False
    wanted = train(x, labels).predict(x)
    for form in (np.asfortranarray(x), x.tolist(), np.repeat(x, 2, axis=1)[:, ::2], pd.DataFrame(x)):
        np.testing.assert_allclose(train(form, list(labels)).predict(form), wanted, atol=1e-4)


def test_a_prediction_does_not_depend_on_its_batch(train, fruit):
    x, labels = fruit
    p = train(x, labels)
    np.testing.assert_allclose(p.predict(x[5]), p.predict(x)[5:6], atol=1e-5)


def test_bytes_mean_value_over_255_and_other_scales_are_refused(train, digits):
    x, labels = np.rint(255 * digits[0]).astype(np.uint8), digits[1]
    p = train(x, labels)
    np.testing.assert_allclose(p.predict(x), p.predict(x.reshape(200, -1) / 255), atol=1e-4)
    with pytest.raises(ValueError, match="Divide by 255"):
        p.predict(x.astype(float))
    of_floats = train(x.astype(float), labels)
    np.testing.assert_allclose(of_floats.predict(x), of_floats.predict(x.astype(float)), atol=1e-4)


def test_named_columns_are_matched_by_name(train, fruit):
    frame = pd.DataFrame(fruit[0], columns=["length", "colour"])
    p = train(frame, fruit[1])
    assert np.array_equal(p.predict(frame[["colour", "length"]].assign(note="x")), p.predict(frame))
    with pytest.raises(ValueError, match="no column 'colour'"):
        p.predict(frame.rename(columns={"colour": "weight"}))


def test_missing_values_are_reported_by_row_and_column(train, fruit):
    x, labels = fruit[0].copy(), fruit[1]
    p = train(x, labels)
    x[17, 1], x[40, 0] = np.nan, np.inf
    for call in (lambda: train(x, labels), lambda: p.classify(x)):
        with pytest.raises(ValueError, match="row 17, column 1; row 40, column 0"):
            call()
    with pytest.raises(ValueError, match="row 17, column 'b'"):
        train(pd.DataFrame(x, columns=["a", "b"]).astype("Float64"), labels)
    with pytest.raises(ValueError, match="row 1, column 0"):
        train([[1, 2], [None, 3]], [0, 1])
    with pytest.raises(ValueError, match="row 1 holds nan"):
        train([[1], [2], [3]], ["a", np.nan, "b"])


def test_data_that_cannot_be_learnt_is_refused(train, fruit):
    x, labels = fruit
    for arguments, message in [
        ((x, labels[1:]), "260 rows but there are 259 labels"),
        ((x, ["a"] * 260), "only one class"),
        ((x, x[:, 0]), "look like measurements"),
        ((x, np.eye(260)), "argmax"),
        ((x[:0], labels[:0]), "empty"),
        ((pd.DataFrame({"name": labels}), labels), "column 'name'"),
    ]:
        with pytest.raises((ValueError, TypeError), match=message):
            train(*arguments)
