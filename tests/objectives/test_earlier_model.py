"""init=model: a refit keeps the clusters' numbers."""

import io

import numpy as np
import pandas as pd
import pytest

import fastkm
from fastkm import KMeans, kmeans

from .test_gaps import blobs


@pytest.mark.parametrize("options", [{}, {"effort": "best"}, {"effort": "draft"}, {"trim": 0.01}, {"scale": "robust"}])
def test_a_second_sample_keeps_the_numbers(options):
    X = pd.DataFrame(blobs(6000, 3, 12, 0), columns=["a", "b", "c"])
    earlier = KMeans(12, random_state=0, **options).fit(X[:3000])
    later = kmeans(X[3000:][["c", "a", "b"]], 12, init=earlier, random_state=1, **options)
    assert np.mean(later.labels == earlier.predict(X[3000:])) >= 0.95


def test_an_estimator_that_starts_from_a_model_is_saved():
    X = blobs(300, 2, 3, 0)
    earlier = kmeans(X, 3, metric="geographic")
    KMeans(3, init=earlier, metric="geographic").fit(X).save(file := io.BytesIO())
    assert (fastkm.load(io.BytesIO(file.getvalue())).predict(X) == earlier.labels).all()


def test_a_model_that_does_not_fit_is_refused():
    X = pd.DataFrame(blobs(100, 2, 3, 0), columns=["a", "b"])
    with pytest.raises(ValueError, match="columns of X"):
        kmeans(X.rename(columns={"b": "c"}), 3, init=kmeans(X, 3))
    with pytest.raises(ValueError, match="number of clusters 4"):
        kmeans(X, 4, init=kmeans(X, 3))
    with pytest.raises(ValueError, match="fitted"):
        kmeans(X, 3, init=KMeans(3))
