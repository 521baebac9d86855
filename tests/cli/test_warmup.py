import importlib
import os
import pkgutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from scipy import sparse

import fastkm
from fastkm.cli import main
from fastkm.kernels.runtime.cache import KernelCache


def compiled_versions():
    names = (found.name for found in pkgutil.walk_packages(fastkm.kernels.__path__, "fastkm.kernels."))
    members = (member for name in names for member in vars(importlib.import_module(name)).values())
    kernels = (member for member in members if isinstance(getattr(member, "_cache", None), KernelCache))
    return {f"{kernel.__module__}.{kernel.__name__}": len(kernel.signatures) for kernel in kernels}


def use_the_library():
    rng = np.random.default_rng(1)
    dense = [rng.normal(size=(20_000, 3)), rng.random((2000, 200), "f4"), rng.integers(0, 255, (900, 16), "u1")]
    scattered = [sparse.random_array((500, 900), density=0.02, dtype=dtype, rng=rng) for dtype in ("f4", "f8")]
    for X in (*dense, np.asfortranarray(dense[0]), *scattered):
        weights = rng.random(X.shape[0])
        for options in ({"feature_weights": "mad", "scale": "standard"}, {"metric": "cosine", "effort": "best"}):
            model = fastkm.KMeans(7, random_state=0, **options).fit(X, sample_weight=weights)
            model.transform(X)
            model.partial_fit(X)
        fastkm.MiniBatchKMeans(5, random_state=0).fit(X)
        fastkm.choose_k(X, range(1, 4), random_state=0)
        for metric in ("silhouette", "calinski_harabasz", "davies_bouldin"):
            getattr(fastkm.metrics, metric)(X, model.labels_)
    for X in dense:
        gapped = np.where(rng.random(X.shape) < 0.05, np.nan, X)
        fastkm.KMeans(7, missing="ignore", trim=0.05, random_state=0).fit(gapped).nearest(gapped, 3)
        fastkm.BalancedKMeans(7, random_state=0).fit(X, sample_weight=rng.random(len(X))).assign(X)
        fastkm.FuzzyCMeans(3, m=1.005, random_state=0).fit(X).membership(X)
        fastkm.breaks(X[:, 0], 4)


def check_warmup():
    assert main(["warmup"]) == 0
    assert "sklearn" not in sys.modules and callable(fastkm.warmup)
    versions = compiled_versions()
    # A private function is not loaded when its caller comes from the cache.
    unreached = [name for name, count in versions.items() if not count and "._" not in name]
    assert len(versions) > 10 and not unreached, unreached
    use_the_library()
    assert compiled_versions() == versions, compiled_versions().items() - versions.items()


@pytest.mark.slow
def test_nothing_is_left_to_compile_after_warmup():
    """In a process of its own, where no other test has compiled anything."""
    path = os.pathsep.join(str(folder) for folder in (Path(__file__).parent, Path(__file__).parents[2]))
    script = "import test_warmup; test_warmup.check_warmup()"
    subprocess.run([sys.executable, "-c", script], env=os.environ | {"PYTHONPATH": path}, check=True)
