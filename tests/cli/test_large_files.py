import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from polars.io.plugins import register_io_source

from fastkm.backends.blocks.disk import DiskSource

CAP, WIDTH, BLOCK = 1 << 30, 64, 100_000
CAPPED = f"""
import resource, sys
resource.setrlimit(resource.RLIMIT_DATA, ({CAP}, {CAP}))
from fastkm.cli import main
status = main()
print(next(line for line in open("/proc/self/status") if line.startswith("VmHWM")).split()[1], file=sys.stderr)
sys.exit(status)
"""


@pytest.mark.parametrize("name", ["t.npy", "t.parquet"])
def test_streaming_gives_the_result_of_memory(fastkm, blobs, monkeypatch, memory_plan, name):
    np.save("t.npy", blobs)
    pl.read_csv("blobs.csv").write_parquet("t.parquet")
    expected = fastkm.json("cluster", name, "-k 3 --weights cv -o memory.csv")

    blocks, read = [], DiskSource._read
    monkeypatch.setattr(DiskSource, "_read", lambda source, b: blocks.append(b) or read(source, b))
    memory_plan(free_bytes=0, most_block_rows=16)
    monkeypatch.setattr("fastkm.tables.columns.matrix.MEMORY_LIMIT", 0)
    for setting in ("tables.labelling._BLOCK_CELLS", "tables.table.BATCH_CELLS", "tables.table.LEAST_BATCH_ROWS"):
        monkeypatch.setattr(f"fastkm.{setting}", 16)
    streamed = fastkm.json("cluster", name, "-k 3 --weights cv -o disk.csv --report r.html")
    assert max(blocks) == 3
    assert_allclose(streamed["centers"], expected["centers"])
    columns = ["cluster", "distance"]
    assert_allclose(pl.read_csv("disk.csv")[columns], pl.read_csv("memory.csv")[columns])


def write_large(path, n_blocks):
    """Row i lies in group i % 4, near 10 * (i % 4) in every column."""
    block = np.random.default_rng(0).random((BLOCK, WIDTH), "f4") + 10 * (np.arange(BLOCK, dtype="f4") % 4)[:, None]
    if path.suffix == ".parquet":
        frame = pl.DataFrame(block)
        register_io_source(lambda *_: iter([frame] * n_blocks), schema=frame.schema).sink_parquet(
            path, compression="uncompressed"
        )
    else:
        rows = np.lib.format.open_memmap(path, "w+", "f4", (n_blocks * BLOCK, WIDTH))
        rows.reshape(n_blocks, BLOCK, WIDTH)[:] = block


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces RLIMIT_DATA on all allocations")
@pytest.mark.parametrize("name", ["t.npy", "t.parquet"])
def test_a_file_of_four_times_the_memory_cap(fastkm, name):
    path, n_blocks = Path(name), 1 + 4 * CAP // (4 * BLOCK * WIDTH)
    write_large(path, n_blocks)
    # Each thread's stack counts against the cap.
    threads = dict.fromkeys(("NUMBA_NUM_THREADS", "POLARS_MAX_THREADS", "OPENBLAS_NUM_THREADS"), "2")
    env = os.environ | threads | {"PYTHONPATH": str(Path(__file__).parents[2])}
    command = [sys.executable, "-c", CAPPED, "cluster", name, "-k", "4", "-o", "out.parquet", "--json"]
    try:
        assert path.stat().st_size >= 4 * CAP
        process = subprocess.run(command, env=env, capture_output=True, text=True)
        assert process.returncode == 0, process.stderr
        print(f"peak resident memory: {int(process.stderr) >> 10} MiB")
        assert int(process.stderr) << 10 < CAP
        assert json.loads(process.stdout)["sizes"] == [n_blocks * BLOCK // 4] * 4
        labels = pl.read_parquet("out.parquet", columns=["cluster"]).to_series().to_numpy()
        assert (labels.reshape(-1, 4) == np.arange(4)).all()
    finally:
        for large in (path, Path("out.parquet")):
            large.unlink(missing_ok=True)
