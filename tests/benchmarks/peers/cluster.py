"""A real local cluster: 8 GB of Parquet on small workers, and partitions in memory."""

import os
import tempfile
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from statistics import median
from textwrap import fill
from timeit import repeat

import numpy as np
import pyarrow as pa
import pyarrow.parquet
from measuring import figure, race, table, times

import linbench
from linbench.bench.oracle import reference
from linbench.bench.run.datasets import Synthetic, blocks
from linbench.model.distributed.partitions import TASKS_PER_THREAD
from linbench.model.tables import scan_dataset

FEATURES, FILE_ROWS, FILES = 10, 700_000, 130
DATA = Synthetic(FILES * FILE_ROWS, FEATURES, noise=0.5, condition=1.5, seed=0)
IN_MEMORY = Synthetic(16 * FILE_ROWS, FEATURES, noise=0.5, condition=1.5, seed=0)


def write_files(folder):
    """Returns the right theta, from the normal equations, which suit data as tame as this."""
    sums = 0.0
    for index in range(FILES):
        X, y = DATA.part(index * FILE_ROWS, (index + 1) * FILE_ROWS, "float64")
        columns = pa.table({f"x{j}": X[:, j] for j in range(FEATURES)} | {"y": y})
        pyarrow.parquet.write_table(columns, folder / f"{index:03}.parquet", use_dictionary=False)
        rows = np.c_[np.ones(len(y)), X, y]
        sums += rows.T @ rows
    os.sync()
    return np.linalg.solve(sums[:-1, :-1], sums[:-1, -1])


def checker(right):
    def check(name, result):
        if name in ("read", "scan"):
            assert result == DATA.rows
        else:
            np.testing.assert_allclose(result, right, rtol=1e-9, err_msg=name)

    return check


def on(client, function):
    def call():
        with client.as_current():
            return function()

    return call


def from_parquet(folder, right, one, two):
    import dask.dataframe as dd

    def read():
        return dd.read_parquet(folder).map_partitions(len).sum().compute()

    def fit():
        return linbench.fit(linbench.Partitions(scan_dataset(folder).loaders)).theta

    calls = {"read": on(two, read), "two": on(two, fit), "one": on(one, fit)}
    calls["scan"] = lambda: scan_dataset(folder).rows
    return race(calls, checker(right), rounds=5)


def from_memory(client):
    import dask
    import dask.array as da
    from distributed import wait

    starts = range(0, IN_MEMORY.rows, FILE_ROWS)
    part = dask.delayed(IN_MEMORY.part, nout=2)
    Xs, ys = zip(*(part(start, start + FILE_ROWS, "float64") for start in starts), strict=True)
    X = da.concatenate([da.from_delayed(one, (FILE_ROWS, FEATURES), float) for one in Xs])
    y = da.concatenate([da.from_delayed(one, (FILE_ROWS,), float) for one in ys])
    with_ones = X.map_blocks(lambda x: np.c_[np.ones(len(x)), x], chunks=(FILE_ROWS, FEATURES + 1))
    X, y, with_ones = client.persist([X, y, with_ones])
    wait([X, y, with_ones])
    calls = {
        "linbench": lambda: linbench.fit(X, y).theta,
        "lstsq": lambda: da.linalg.lstsq(with_ones, y)[0].compute(),
    }
    return race(calls, checker(reference.solve_blocks(partial(blocks, IN_MEMORY, "float64")).theta))


def task_seconds(workers=2):
    """The scheduler's cost for each task, from partitions of two rows."""
    count = TASKS_PER_THREAD * workers
    parts = linbench.Partitions([lambda: ([[1.0], [2.0]], [1.0, 3.0])] * count)
    score = partial(linbench.score, linbench.fit([1, 2], [1, 3]), parts)
    return median(repeat(score, number=1)) / count


def measure():
    from linbench.backends.cluster import connect

    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        right, size = write_files(folder), sum(file.stat().st_size for file in folder.iterdir())
        one, two = (stack.enter_context(connect(workers=n, memory_limit="1GB")) for n in (1, 2))
        read, both, single, scan = from_parquet(folder, right, one, two).values()
    with connect(workers=2) as client:
        mine, lstsq = from_memory(client).values()
        task = task_seconds()
    parquet, memory = f"{size / 1e9:.1f} GB of Parquet", f"{IN_MEMORY.rows:,} rows in memory"
    rows = [
        [f"{parquet}, two workers of 1 GB", figure(both), ""],
        ["Dask only reading it", figure(read), f"the fit takes {times(both / read)} as long"],
        ["the fit on one worker", figure(single), f"two are {times(single / both)} faster"],
        [f"{memory}, two workers", figure(mine), ""],
        ["`dask.array.linalg.lstsq`", figure(lstsq), f"linbench is {times(lstsq / mine)} faster"],
    ]
    header = ["10 features, one thread a worker", "seconds", ""]
    return table(header, rows) + "\n\n" + cost_model(size, scan, task, single, both)


def cost_model(size, scan, task, single, both):
    work = single - scan - TASKS_PER_THREAD * task

    def seconds(copies, workers):
        return copies * (scan + work / workers) + TASKS_PER_THREAD * workers * task

    return fill(
        "A pass over N files of B bytes in all, on W workers, costs about "
        f"`N·s + {TASKS_PER_THREAD}·W·t + B / (W·r)`. "
        f"Measured apart, the client surveys a file in s = {figure(1e3 * scan / FILES)} ms, "
        f"the scheduler handles a task in t = {figure(1e3 * task)} ms, and one worker reads and "
        f"sums r = {figure(size / work / 1e9)} GB/s. For two workers that gives "
        f"{figure(seconds(1, 2))} s, against the {figure(both)} s above. "
        f"**A prediction, not a measurement:** 100 such machines, each with its own "
        f"{size / 1e9:.0f} GB on storage as fast as this, would take {seconds(100, 200):.0f} s. "
        "The client and the scheduler then set the pace.",
        100,
    )
