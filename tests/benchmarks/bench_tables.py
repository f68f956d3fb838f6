"""Reading a table of results costs time and memory in proportion to its rows, crossed or not."""

import tempfile
import tracemalloc
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from timing import best_seconds, report

import cdrate


def table(rows, is_crossed):
    """Five sizes and twenty seeds for each configuration of three settings."""
    rng = np.random.default_rng(0)
    index = pd.MultiIndex.from_product([range(rows // 100), 10 ** np.arange(1, 6), range(20)])
    configuration, n, seed = (index.get_level_values(level).to_numpy() for level in range(3))
    crossed = [configuration % 10, configuration // 10 % 10, configuration // 100]
    settings = (
        np.array(crossed) / 8 if is_crossed else rng.random((3, rows // 100))[:, configuration]
    )
    columns = dict(zip(["rate", "momentum", "decay"], settings, strict=True))
    return pd.DataFrame(columns | {"n": n, "seed": seed, "error": rng.random(rows) / n**0.5})


def peak_bytes(read):
    tracemalloc.start()
    read()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


def main(folder):
    for name, is_crossed in (("crossed", True), ("not crossed", False)):
        readers = {}
        for rows in (10**5, 10**6):
            table(rows, is_crossed).to_csv(folder / f"{rows}.csv", index=False)
            readers[rows] = partial(cdrate.from_table, folder / f"{rows}.csv", values="error")
        seconds = best_seconds(readers, rounds=2)
        peaks = {rows: peak_bytes(read) for rows, read in readers.items()}
        for rows in readers:
            print(
                f"       {rows:,} rows, {name}: {seconds[rows]:.2f} s, {peaks[rows] / 1e6:.0f} MB"
            )
        for what, cost in (("time", seconds), ("memory", peaks)):
            report(
                f"the {what} of ten times the rows, {name}", cost[10**6] / cost[10**5], at_most=12
            )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(folder))
