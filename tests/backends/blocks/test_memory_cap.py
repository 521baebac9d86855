"""A file four times the size of a memory cap, in a process of its own.

The kernel enforces the cap on private memory (RLIMIT_DATA). That limit does not count mapped pages of
files, so the peak resident size, which does, must stay under the cap too.
"""

import json
import subprocess
import sys
from pathlib import Path

import h5py
import numpy as np
import pytest

CAP = 400 << 20

CHILD = """
import json, re, resource, sys
path, cap = sys.argv[1], int(sys.argv[2])
resource.setrlimit(resource.RLIMIT_DATA, (cap, cap))
import numpy as np
from fastkm import kmeans
if path.endswith(".npy"):
    X = np.load(path, mmap_mode="r")
else:
    import h5py
    X = h5py.File(path)["X"]
try:
    np.ones(cap, np.uint8)
    sys.exit("the cap is not enforced")
except MemoryError:
    pass
model = kmeans(X, 4, random_state=0, scale="standard", feature_weights="std", n_threads=2)
agree = bool((model.predict(X)[-1000:] == model.labels[-1000:]).all())
peak = int(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1]) << 10
print(json.dumps([sorted(model.centers[:, 0].tolist()), model.cluster_sizes.tolist(), agree, peak]))
"""


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
@pytest.mark.parametrize(("name", "d"), [("X.npy", 2), ("X.npy", 128), ("X.h5", 16)])
def test_a_file_of_four_times_the_cap_fits_under_it(tmp_path, name, d):
    rows = (1 << 22) // d
    part = np.random.default_rng(0).standard_normal((rows, d), np.float32)
    part += 20 * (np.arange(rows, dtype=np.float32) % 4)[:, None]
    n, path = rows * (4 * CAP // part.nbytes), tmp_path / name
    if name.endswith(".npy"):
        X = np.lib.format.open_memmap(path, "w+", np.float32, (n, d))
    else:
        X = h5py.File(path, "w").create_dataset("X", (n, d), np.float32)
    for start in range(0, n, rows):
        X[start : start + rows] = part
    X.flush() if name.endswith(".npy") else X.file.close()
    assert path.stat().st_size >= 4 * CAP

    command = [sys.executable, "-c", CHILD, str(path), str(CAP)]
    child = subprocess.run(command, capture_output=True, text=True, cwd=Path(__file__).parents[3])
    path.unlink()
    assert child.returncode == 0, child.stderr
    centers, sizes, agree, peak = json.loads(child.stdout)
    print(f"peak resident size: {peak >> 20} MiB")
    np.testing.assert_allclose(centers, [part[c::4, 0].mean(dtype=float) for c in range(4)], atol=1e-4)
    assert sizes == [n // 4] * 4
    assert agree
    assert peak < CAP
