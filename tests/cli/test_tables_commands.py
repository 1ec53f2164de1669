import numpy as np
import pandas as pd
import pytest

import deeplearn as dl


@pytest.fixture
def fruit(cli):
    x, labels = dl.datasets.fruit()
    frame = pd.DataFrame(x, columns=["length", "colour"]).assign(kind=labels)
    frame.to_csv("fruit.csv", index=False)
    return frame


@pytest.mark.parametrize("method", ["mlp", "nnrbf"])
def test_a_trained_table_classifies_by_column_name(cli, fruit, method):
    status, out, _ = cli("train", "fruit.csv", "--label", "kind", "--method", method, "-o", "model.npz")
    assert status == 0 and "Accuracy on the 39 rows held out" in out
    fruit[["kind", "colour", "length"]].rename(columns=str.upper).to_csv("new.csv", index=False, sep=";", decimal=",")
    status, out, _ = cli("classify", "model.npz", "new.csv")
    places, labels, _ = zip(*(line.split("\t") for line in out.splitlines()), strict=True)
    assert status == 0 and (places[0], places[-1]) == ("new.csv:2", "new.csv:261")
    assert list(labels) == dl.load("model.npz").classify(fruit).tolist() and np.mean(fruit.kind == list(labels)) > 0.9


def test_row_numbers_and_ignored_columns_are_no_features(cli, fruit):
    fruit.assign(sample=range(1, 261), note="ripe").to_csv("fruit.csv", index=False)
    status, out, _ = cli("train", "fruit.csv", "--label", "kind", "--ignore", "note", "--epochs", 5, "--hold-out", 0)
    assert status == 0 and "Left out 'sample'" in out and dl.load("net.npz").features.names == ["length", "colour"]


def test_mistakes_get_one_line(cli, refused, fruit):
    assert "--label" in refused("train", "fruit.csv")
    assert "no file nowhere.csv" in refused("train", "nowhere.csv", "--label", "kind")
    assert "Did you mean 'kind'" in refused("train", "fruit.csv", "--label", "knd")
    assert "for pictures" in refused("train", "fruit.csv", "--label", "kind", "--reflect")
    cli("train", "fruit.csv", "--label", "kind", "--method", "nnrbf")
    assert "exists already" in refused("train", "fruit.csv", "--label", "kind")
    fruit.drop(columns="colour").to_csv("new.csv", index=False)
    assert "no column 'colour'" in refused("classify", "net.npz", "new.csv")


@pytest.mark.parametrize("place", [0, 1, 2])
def test_a_table_without_a_header_is_read_whole_and_by_place(cli, refused, fruit, place):
    order = ["length", "colour"]
    order.insert(place, "kind")
    fruit[order].to_csv("bare.csv", index=False, header=False)
    fruit[["length", "colour"]].to_csv("unlabelled.csv", index=False, header=False)
    assert "--no-header" in refused("train", "bare.csv", "--label", place)
    status, out, _ = cli("train", "bare.csv", "--label", place, "--no-header", "--method", "nnrbf", "--hold-out", 0)
    assert status == 0 and "260 rows of 2 columns" in out
    for file in "bare.csv", "unlabelled.csv":
        assert "--no-header" in refused("classify", "net.npz", file)
        status, out, _ = cli("classify", "net.npz", file, "--no-header")
        assert status == 0 and np.mean(fruit.kind == [line.split("\t")[1] for line in out.splitlines()]) > 0.9


def test_a_classifier_with_named_columns_takes_a_bare_table_of_just_those(cli, refused, fruit):
    cli("train", "fruit.csv", "--label", "kind", "--method", "nnrbf")
    fruit[["length", "colour"]].to_csv("new.csv", index=False, header=False)
    labels = [line.split("\t")[1] for line in cli("classify", "net.npz", "new.csv", "--no-header")[1].splitlines()]
    assert labels == dl.load("net.npz").classify(fruit).tolist()
    fruit.to_csv("new.csv", index=False, header=False)
    assert "order of training: 'length', 'colour'" in refused("classify", "net.npz", "new.csv", "--no-header")
