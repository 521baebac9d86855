"""A pytest plugin that points scikit-learn's own k-means tests at fastkm, and lists where the two differ."""

import pytest
import sklearn.cluster

import fastkm

#: docs/switching.md explains each. A test that is listed here and passes is an error.
DIFFERENCES = {
    "test_kmeans_verbose": "verbose shows a progress bar on standard error, in place of lines on standard output",
    "test_warning_elkan_1_cluster": 'algorithm="elkan" works for one cluster, so there is nothing to warn of',
    "test_kmeans_init_auto_with_initial_centroids": "reads the private _n_init",
    "test_n_init_auto": "reads the private _n_init",
    "test_sample_weight_init": "calls the private _init_centroids",
    "test_sample_weight_zero": "calls the private _init_centroids",
}
#: These never touch the names that are replaced.
NOT_OURS = (
    "test_relocate_empty_clusters",
    "test_euclidean_distance",
    "test_inertia",
    "test_is_same_clustering",
    "test_k_means_function",
)

sklearn.cluster.KMeans = fastkm.KMeans
sklearn.cluster.kmeans_plusplus = fastkm.kmeans_plusplus


def pytest_collection_modifyitems(items):
    items[:] = [item for item in items if item.originalname not in NOT_OURS and "minibatch" not in item.name.lower()]
    for item in items:
        if reason := DIFFERENCES.get(item.originalname):
            item.add_marker(pytest.mark.xfail(reason=reason, strict=True))
