"""A full disk is one line that names the place. A limit on file size stands in for it, as it needs no privilege."""

import contextlib
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import polars as pl
import pytest

from fastkm.core import spill

resource = pytest.importorskip("resource")


@contextlib.contextmanager
def files_up_to(n_bytes):
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (n_bytes, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


@pytest.mark.parametrize("output", ["-o out.csv", "-o out.csv.gz", "-o out.parquet", "--model m", "--report r.html"])
def test_a_full_output_disk_names_the_file(fastkm, blobs, output):
    name = output.split()[1]
    fastkm("cluster blobs.csv -k 3", output)
    earlier = Path(name).read_bytes()
    with files_up_to(500):
        message = fastkm.error("cluster blobs.csv -k 3 --scale minmax", output)
    assert message == f"fastkm: error: {name}: File too large\n"
    assert set(os.listdir()) == {"blobs.csv", name} and Path(name).read_bytes() == earlier


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs /dev/full")
@pytest.mark.parametrize("options", [[], ["-o", "-", "--model", "m"]], ids=["summary", "rows"])
def test_a_full_standard_output_is_named(fastkm, blobs, options):
    command = [sys.executable, "-m", "fastkm", "cluster", "blobs.csv", "-k", "3", *options]
    environment = os.environ | {"PYTHONPATH": str(Path(__file__).parents[2])}
    with open("/dev/full", "w") as full:
        done = subprocess.run(command, stdout=full, stderr=subprocess.PIPE, text=True, env=environment)
    assert (done.returncode, done.stderr) == (1, "fastkm: error: standard output: No space left on device\n")
    assert os.listdir() == ["blobs.csv"]


@pytest.mark.parametrize("name", ["blobs.csv", "blobs.parquet"], ids=["labels", "features"])
def test_a_temporary_folder_that_fills_up_is_named(fastkm, blobs, monkeypatch, tmp_path, name):
    """The file gets its size, as a sparse file does on a full disk, and only writing to it fails."""
    pl.read_csv("blobs.csv").write_parquet("blobs.parquet")
    fastkm("cluster", name, "-k 3")
    spilled_array = spill.spilled_array

    def spill_to_a_full_disk(shape, dtype):
        limits.close()
        array = spilled_array(shape, dtype)
        limits.enter_context(files_up_to(400))
        return array

    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    monkeypatch.setattr(spill, "fits", lambda *_: False)
    monkeypatch.setattr("fastkm.tables.columns.matrix.MEMORY_LIMIT", 0)
    for module in "core.spill", "tables.columns.matrix":
        monkeypatch.setattr(f"fastkm.{module}.spilled_array", spill_to_a_full_disk)
    with contextlib.ExitStack() as limits:
        message = fastkm.error("cluster", name, "-k 3")
    assert message == f"fastkm: error: {tmp_path}: File too large\n"
