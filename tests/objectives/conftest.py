import dask.array as da
import numpy as np
import pytest


@pytest.fixture(params=["memory", "disk", "dask"])
def stored(request, tmp_path, memory_plan):
    """Puts dense rows into each storage in turn, in blocks of 300."""

    def store(X):
        if request.param == "disk":
            memory_plan(free_bytes=0, most_block_rows=300)
            path = tmp_path / f"{len(list(tmp_path.iterdir()))}.npy"
            np.save(path, X)
            return np.load(path, mmap_mode="r")
        return X if request.param == "memory" else da.from_array(X, (300, -1))

    return store
