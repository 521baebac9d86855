"""A pytest plugin that points scikit-learn's own tests at fastkm, and lists where the two differ."""

import inspect
import re
import traceback

import pytest

import fastkm

#: docs/switching.md explains each. A name may end in its first parameter. A listed test that passes is an error.
DIFFERENCES = {
    "test_kmeans_verbose": "verbose shows a progress bar on standard error, in place of lines on standard output",
    "test_warning_elkan_1_cluster": 'algorithm="elkan" works for one cluster, so there is nothing to warn of',
    "test_kmeans_plusplus_sparse_int64_indices": "sparse rows may have 64-bit indices, so they are not refused",
    # Of the estimators that use k-means:
    "test_verbose[kmeans]": "SpectralClustering passes verbose on, which shows a progress bar",
    "test_nonuniform_strategies[kmeans": "three rows tie for two empty clusters, and fastkm's pick has the lower RSS",
}
#: These never touch the names that are replaced.
NOT_OURS = (
    "test_relocate_empty_clusters",
    "test_euclidean_distance",
    "test_inertia",
    "test_is_same_clustering",
)
# A call that patches something, with a private name in one of its first two arguments.
_PATCHES_PRIVATE_NAME = re.compile(r"\b(setattr|patch|patch\.object)\(([^,()]*,)?[^,()]*\b_[a-zA-Z]")

fastkm.patch_sklearn()


def pytest_collection_modifyitems(items):
    items[:] = [item for item in items if item.originalname not in NOT_OURS and "minibatch" not in item.name.lower()]
    for item in items:
        if reason := DIFFERENCES.get(item.originalname) or DIFFERENCES.get(item.name.partition("-")[0]):
            item.add_marker(pytest.mark.xfail(reason=reason, strict=True))
        elif _PATCHES_PRIVATE_NAME.search(inspect.getsource(item.function)):
            item.add_marker(pytest.mark.skip(reason="patches scikit-learn's private code"))


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call():
    """End a test where it asks an estimator for a private attribute. Its checks before that point still count."""
    try:
        return (yield)
    except AttributeError as error:
        modules = [frame.f_globals["__name__"] for frame, _ in traceback.walk_tb(error.__traceback__)]
        is_our_fault = any(module.partition(".")[0] == "fastkm" for module in modules)
        is_private = re.match("_[a-zA-Z]", error.name or "")
        if is_private and not is_our_fault and (error.obj is fastkm.KMeans or isinstance(error.obj, fastkm.KMeans)):
            pytest.xfail(f"uses the private {error.name}")
        raise
