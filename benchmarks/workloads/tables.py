"""dl.read_table beside pandas. Both give an array of the measurements and one of the labels."""

import functools

import numpy as np

import deeplearn as dl
from benchmarks.files import measurements, scratch, workload
from benchmarks.workload import Trial


def table(peer, rows, columns=20, suffix="csv", **form):
    import pandas as pd

    path, frame = scratch() / f"table.{suffix}", measurements(rows, columns)
    if suffix == "csv":
        frame.to_csv(path, index=False, **form)
    else:
        frame.to_excel(path, index=False, engine={"xlsx": "openpyxl", "ods": "odf"}[suffix])
    read_frame = pd.read_csv if suffix == "csv" else functools.partial(pd.read_excel, engine="calamine")

    def in_pandas():
        frame = read_frame(path, **form)
        labels = frame.pop("kind").to_numpy()
        return frame.to_numpy(), labels

    read = in_pandas if peer else lambda: dl.read_table(path, "kind")

    def answer():
        x, labels = read()
        return np.asarray(x)[labels == "pear"].mean(axis=0)

    return Trial(read, answer)


WORKLOADS = [
    workload("read, table of 200 x 20", table, "pandas", rows=200),
    workload("read, table of 3,000 x 20", table, "pandas", rows=3000),
    workload("read, table of 100,000 x 20", table, "pandas", rows=100_000),
    workload("read, table of 1,500 x 700", table, "pandas", rows=1500, columns=700),
    workload("read, table of 150 x 4, decimal commas", table, "pandas", rows=150, columns=4, sep=";", decimal=","),
    workload(
        "read, table of 20,000 x 13, decimal commas", table, "pandas", rows=20_000, columns=13, sep=";", decimal=","
    ),
    workload("read, Excel table of 150 x 4", table, "pandas with calamine", rows=150, columns=4, suffix="xlsx"),
    workload("read, Excel table of 10,000 x 20", table, "pandas with calamine", rows=10_000, suffix="xlsx"),
    workload("read, OpenDocument table of 150 x 4", table, "pandas with calamine", rows=150, columns=4, suffix="ods"),
    workload(
        "read, OpenDocument table of 2,000 x 9", table, "pandas with calamine", rows=2000, columns=9, suffix="ods"
    ),
]
