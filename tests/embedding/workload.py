"""Fits that reach every dense kernel, reduced to digests that processes can compare. It needs only NumPy."""

import hashlib

import numpy as np

import fastkm

#: Rows, features and clusters: tiles with boxes, plain tiles, float32 panels, and the 8-bit screen and seeding.
SHAPES = [(30_000, 2, 40), (30_000, 8, 6), (6000, 20, 40), (6000, 88, 100), (300, 4, 8)]
#: The same kernels, on few enough rows for an emulator.
SMALL_SHAPES = [(2000, 2, 40), (500, 40, 34), (200, 4, 5)]


def rows(n, d, k):
    """Made by integer arithmetic, so that they are the same on every CPU."""
    rng = np.random.default_rng(0)
    values = rng.integers(2**20, size=(k, d))[rng.integers(k, size=n)] + rng.integers(2**18, size=(4, n, d)).sum(axis=0)
    return (values / 1e5).astype(np.float32 if d % 8 == 0 else np.float64)


def digest(*arrays):
    return hashlib.sha256(b"".join(np.asarray(array).tobytes() for array in arrays)).hexdigest()[:12]


def fingerprint(**options):
    """Equal only for bit-identical fits."""
    options |= {"random_state": 0, "max_iter": 12}
    models = [fastkm.kmeans(rows(n, d, k), k, effort="auto" if k < 10 else "plain", **options) for n, d, k in SHAPES]
    models.append(fastkm.kmeans(rows(12_000, 88, 300), 100, effort="draft", **options))  # It goes through the trainer.
    return [digest(model.labels, model.centers, model.inertia, model.history) for model in models]


def labels_by_case(shapes=SHAPES):
    cases = {"default": {}, "plain": {"effort": "plain"}, "draft": {"effort": "draft"}, "cosine": {"metric": "cosine"}}
    found = {}
    for n, d, k in shapes:
        X = rows(n, d, k)
        for name, options in (cases | {"given": {"init": X[:k], "feature_weights": "std"}}).items():
            model = fastkm.kmeans(X, k, random_state=0, **options)
            found[f"{name} {n}x{d}"] = digest(model.labels, model.predict(X[::-1].astype(np.float16)))
    return found
