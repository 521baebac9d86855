"""Results that are too large for memory, and lie in a temporary file."""

import joblib
import numpy as np
import pytest

from fastkm import kmeans
from fastkm.backends import open_source
from fastkm.backends.blocks.disk import DiskSource


@pytest.fixture
def stored(blobs, tmp_path, small_blocks):
    np.save(tmp_path / "X.npy", blobs())
    return np.load(tmp_path / "X.npy", mmap_mode="r")


@pytest.mark.parametrize("max_nbytes", [None, 100])
def test_joblib_sends_spilled_results_to_other_processes(stored, max_nbytes):
    model = kmeans(stored, 3, random_state=0)
    arrays = [model.labels, model.labels[5::2], np.asarray(model.labels), model.transform(stored)]
    assert isinstance(model.labels, np.memmap)
    copies = joblib.Parallel(2, max_nbytes=max_nbytes)(joblib.delayed(np.array)(array) for array in arrays)
    for copy, array in zip(copies, arrays, strict=True):
        np.testing.assert_array_equal(copy, array)


def test_spilled_distances_stay_on_disk_for_the_next_fit(stored):
    distances = kmeans(stored, 3, random_state=0).transform(stored)
    for view in distances, np.asarray(distances), distances[10:]:
        assert isinstance(open_source(view), DiskSource)
