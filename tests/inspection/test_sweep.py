import os

import joblib
import numpy as np
import pytest

import deeplearn as dl

GRID = {"a": [1, 2], "sizes": [[1], [1, 2]]}


def test_the_table_has_the_mean_and_spread_over_seeds(tmp_path):
    result = dl.sweep(lambda a, sizes, k, seed: {"m": k * a + len(sizes) + seed}, GRID, fixed={"k": 10}, jobs=1)
    assert result.table["m"].tolist() == [12, 13, 22, 23]
    assert result.table["m std"].tolist() == [1] * 4
    assert len(result.runs) == 12
    assert result.best(highest=True) == {"a": 2, "sizes": [1, 2]}
    [axes] = result.plot(file=tmp_path / "sweep.png").axes
    assert [text.get_text() for text in axes.get_legend().get_texts()] == ["sizes=[1]", "sizes=[1, 2]"]


def test_a_run_that_raises_or_ends_its_process_loses_no_other():
    def experiment(a, seed):
        return os._exit(1) if a == 2 else 1 / a

    with pytest.warns(UserWarning, match="2 of 4 runs failed"):
        result = dl.sweep(experiment, {"a": [0, 1, 2, 4]}, seeds=1, jobs=2, verbose=False)
    np.testing.assert_array_equal(result.runs["result"], [np.nan, 1, np.nan, 0.25])
    assert "ZeroDivisionError" in str(result)
    assert result.best() == {"a": 4}


def test_ctrl_c_keeps_the_finished_runs():
    def experiment(a, seed):
        if a == 3:
            raise KeyboardInterrupt
        return a

    with pytest.raises(KeyboardInterrupt, match=r"dl\.interrupted"):
        dl.sweep(experiment, {"a": [1, 2, 3]}, seeds=1, jobs=1, verbose=False)
    assert dl.interrupted().runs["result"].tolist() == [1, 2]


def test_runs_spread_over_a_dask_cluster():
    distributed = pytest.importorskip("distributed")

    def experiment(a, x, seed):
        return {"value": x.sum() / a, "process": os.getpid()}

    options = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with (
        distributed.LocalCluster(**options) as cluster,
        distributed.Client(cluster) as client,
        joblib.parallel_config("dask"),
    ):
        with pytest.warns(UserWarning, match="2 of 6"):
            result = dl.sweep(experiment, {"a": [1, None, 2]}, seeds=2, fixed={"x": np.ones(4)}, verbose=False)
        workers = set(client.run(os.getpid).values())
    np.testing.assert_array_equal(result.table["value"], [4, np.nan, 2])
    assert set(result.runs["process"].dropna()) <= workers


@pytest.mark.parametrize("grid", [{"a": 1}, {"a": "abc"}, {"a": []}, {"seed": [1]}])
def test_a_bad_grid_is_refused(grid):
    with pytest.raises(ValueError, match="grid"):
        dl.sweep(print, grid)
