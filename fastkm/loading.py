"""Turning a model file back into the object that was saved."""

import os
from typing import Any

from fastkm.models.file import read_fields
from fastkm.models.model import Model
from fastkm.models.schema import checked, faults_reported_as


def load(path: str | os.PathLike[str]) -> Any:
    """What `save` wrote: a fitted estimator, a `Model`, or clusters of documents. No code in the file is run."""
    contents = _read(path)
    return _estimator(contents) if "estimator" in contents else _predictor(contents)


def load_predictor(path: str | os.PathLike[str]) -> tuple[Any, str | None]:
    """For the command: a `Model` in place of an estimator, which spares importing scikit-learn, and the text column."""
    contents = _read(path)
    return _predictor(contents), contents["text_column"]


def _read(path: str | os.PathLike[str]) -> dict[str, Any]:
    fields = read_fields(path)
    with faults_reported_as(f"{path} is damaged"):
        return checked(fields)


def _predictor(contents: dict[str, Any]) -> Any:
    model = Model(**contents["model"])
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
