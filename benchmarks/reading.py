"""Time and memory to read large tables, beside plain pandas. Each read has a fresh process."""

import tempfile
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv
from scipy import sparse

from benchmarks.harness import peak_memory_gb, print_table, timed
from data_pipelines.readers import ReadOptions, read

ROWS = 1_000_000


def write_wide(path: Path) -> None:
    rng = np.random.default_rng(0)
    columns = {"image": pa.array([f"images/{row:07}.jpg" for row in range(ROWS)])}
    for tag in range(100):
        draws = rng.integers(10, size=ROWS, dtype=np.int8)
        columns[f"tag{tag}"] = pa.array((draws == 0).astype(np.int8), mask=draws > 6)
    pyarrow.csv.write_csv(pa.table(columns), path)


def write_long(path: Path) -> None:
    """25 of 5,000 tags known for each row of a feature matrix."""
    rng = np.random.default_rng(0)
    tags = (rng.integers(200, size=(ROWS, 25)) + 200 * np.arange(25)).ravel()
    rows, values = np.arange(ROWS).repeat(25), rng.integers(2, size=len(tags))
    pyarrow.csv.write_csv(pa.table({"row": rows, "tag": tags, "value": values}), path)
    np.save(path.with_suffix(".npy"), np.zeros((ROWS, 1), np.float32))


def ours_wide(path: Path) -> object:
    return read(path)


def ours_long(path: Path) -> object:
    return read(path, ReadOptions(features=path.with_suffix(".npy")))


def pandas_wide(path: Path) -> object:
    return pd.read_csv(path, index_col=0).to_numpy(np.float32)


def pandas_long(path: Path) -> object:
    table = pd.read_csv(path)
    return sparse.csr_array((table["value"].astype(np.float32), (table["row"], table["tag"])))


def measure(reader: Callable[[Path], object], path: Path) -> tuple[float, float]:
    return timed(lambda: reader(path))[1], peak_memory_gb()


def in_fresh_process(work: Callable[..., Any], *arguments: object) -> Any:
    with ProcessPoolExecutor(1, mp_context=get_context("spawn")) as pool:
        return pool.submit(work, *arguments).result()


def results(path: Path) -> Iterator[dict[str, object]]:
    for name, write, ours, peer in (
        ("wide, 1,000,000 x 100", write_wide, ours_wide, pandas_wide),
        ("long, 25,000,000 rows", write_long, ours_long, pandas_long),
    ):
        in_fresh_process(write, path)
        row: dict[str, object] = {"table": name}
        for label, reader in (("ours", ours), ("pandas", peer)):
            row[f"{label}, s"], row[f"{label}, GB"] = in_fresh_process(measure, reader, path)
        yield row


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        print_table(results(Path(folder, "labels.csv")))


if __name__ == "__main__":
    main()
