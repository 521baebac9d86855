"""Turning a model file back into the object that was saved."""

from typing import Any

from fastkm.models.file import Destination, name_of, read_fields
from fastkm.models.model import Model
from fastkm.models.schema import checked, faults_reported_as, read_contents
from fastkm.variants import restore_variant


def load(path: Destination) -> Any:
    """Read what `save` wrote. No code in the file is run.

    Parameters
    ----------
    path : str, path or binary file object
        A file object is read from its present position to its end, and is left open.

    Returns
    -------
    KMeans, MiniBatchKMeans, FuzzyCMeans, Model, TableClusters, DocumentClusters, Breaks or ManyModels
        The kind of object that was saved. `Model.load` gives a `Model` for all but the last.

    Examples
    --------
    >>> fastkm.kmeans([[0.0], [1.0], [9.0]], 2).save("model.fastkm")
    >>> fastkm.load("model.fastkm").n_clusters
    2
    """
    fields = read_fields(path)
    with faults_reported_as(f"{name_of(path)} is damaged"):
        if "variant" in fields:
            return restore_variant(fields)
        contents = checked(fields)
    return _estimator(contents) if "estimator" in contents else _predictor(contents)


def load_predictor(path: Destination) -> tuple[Any, str | None]:
    """For the command: a `Model` in place of an estimator, which spares importing scikit-learn, and the text column."""
    contents = read_contents(path)
    return _predictor(contents), contents["text_column"]


def _predictor(contents: dict[str, Any]) -> Any:
    model = Model(**contents["model"])
    if "table" in contents:
        from fastkm.tables.result import TableClusters

        return TableClusters.from_fields(model, contents["table"])
    if "documents" not in contents:
        return model
    from fastkm.text.documents import DocumentClusters

    return DocumentClusters(model, *contents["documents"])


def _estimator(contents: dict[str, Any]) -> Any:
    import fastkm

    saved = contents["estimator"]
    estimator = getattr(fastkm, saved["class"])()
    known = estimator.get_params().keys() & saved["parameters"]  # A later release or a subclass may have more.
    estimator.set_params(**{name: saved["parameters"][name] for name in known})
    return estimator._adopt(Model(**contents["model"]))
