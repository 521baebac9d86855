"""What the estimators share: the fitted attributes and the methods of a `Model`, under scikit-learn's names."""

import copy
from typing import TYPE_CHECKING, Any, Generic, Self, TypeVar

import numpy as np
from numpy.typing import NDArray
from sklearn.utils.validation import check_is_fitted, validate_data

from fastkm.core.hints import Labels, Matrix, MaybeLazy, MaybeNone, Metric, Missing, SampleWeight, Scale
from fastkm.core.validation import column_labels, column_names
from fastkm.fitting.driver import Iteration
from fastkm.kernels.threads.limits import limit_threads
from fastkm.models.file import Destination, estimator_field
from fastkm.models.model import Model
from fastkm.models.pickling import VersionedPickle, is_lazy

from .interface import SklearnInterface
from .streaming import Stream

if TYPE_CHECKING:
    from sklearn.cluster import KMeans
    from sklearn.pipeline import Pipeline

_Value = TypeVar("_Value")


class _FromModel(Generic[_Value]):
    """A fitted attribute that lives in `model_`, so that the two cannot disagree.

    Until there is a model, it is an ordinary attribute, which a subclass may set as it likes.
    """

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __get__(self, estimator: "BaseKMeans | None", owner: Any = None) -> _Value:
        if estimator is None:
            return self  # type: ignore[return-value]
        attributes = vars(estimator)
        if "model_" in attributes and self._name not in estimator._deleted:
            return getattr(estimator.model_, self._name)
        if self._name in attributes:
            return attributes[self._name]
        raise AttributeError(f"{type(estimator).__name__!r} object has no attribute {self._name!r}")

    def __set__(self, estimator: "BaseKMeans", value: Any) -> None:
        if "model_" in vars(estimator):
            model = copy.copy(estimator.model_)  # A shallow copy of the estimator may share the present one.
            setattr(model, self._name, value)
            estimator._hold(model)
            estimator._deleted = tuple(name for name in estimator._deleted if name != self._name)
        elif self._name == "cluster_centers_" and value is not None:
            estimator._adopt_centers(value)
        else:
            estimator.__dict__[self._name] = value

    def __delete__(self, estimator: "BaseKMeans") -> None:
        self.__get__(estimator)
        if "model_" not in vars(estimator):
            del estimator.__dict__[self._name]
        elif self._name == "cluster_centers_":
            del estimator.model_
        else:
            self.__set__(estimator, [] if self._name == "history_" else None)
            estimator._deleted += (self._name,)


class BaseKMeans(VersionedPickle, SklearnInterface):
    """The base class of the estimators. A subclass fits a `Model`, and passes it to `_adopt`."""

    n_threads: int | None
    scale: Scale | None
    metric: Metric
    feature_weights: Any
    #: For an estimator without these parameters, and for a pickle from before them.
    missing: Missing = "error"
    trim = 0.0
    #: The class that `fastkm.load` rebuilds, also for a user's subclass.
    _saved_as = "KMeans"
    #: The attributes below that a user has deleted since the last fit.
    _deleted: tuple[str, ...] = ()
    #: Of the stream of `partial_fit`.
    _checkpoint: dict[str, Any] | None = None

    model_: Model
    n_clusters_: int
    n_features_in_: int
    n_iter_: int
    cluster_centers_ = _FromModel[np.ndarray]()
    labels_ = _FromModel[Labels | MaybeNone]()
    inertia_ = _FromModel[float | MaybeNone]()
    cluster_inertia_ = _FromModel[NDArray[np.float64] | MaybeNone]()
    cluster_sizes_ = _FromModel[NDArray[np.intp] | MaybeNone]()
    history_ = _FromModel[list[Iteration]]()

    @property
    def centers(self) -> np.ndarray:
        """`cluster_centers_` under `Model`'s name, so that whatever `fastkm.load` returns has both."""
        return self.cluster_centers_

    @centers.setter
    def centers(self, centers: Any) -> None:
        self.cluster_centers_ = centers

    def _hold(self, model: Model) -> None:
        # An edit in place cannot change the number of centres, so these need not be read from the model.
        self.model_, self.n_clusters_, self._n_features_out = model, model.n_clusters, model.n_clusters

    def _adopt(self, model: Model, checkpoint: dict[str, Any] | None = None) -> Self:
        self._hold(model)
        self._checkpoint, self._deleted = checkpoint, ()
        self.feature_weights_, self.n_features_in_ = model.feature_weights, model.n_features
        self.n_iter_, self.stop_reason_ = model.n_iter, model.stop_reason
        for name in ("feature_names_in_", *_MODEL_ATTRIBUTES):
            self.__dict__.pop(name, None)
        if model.feature_names:
            self.feature_names_in_ = np.array(model.feature_names, object)
        return self

    def _adopt_centers(self, centers: Any) -> None:
        """Become fitted without data."""
        if self.scale is not None:
            raise ValueError(
                f"scale={self.scale!r} is measured on the data, so fit before setting cluster_centers_, "
                "or use scale=None."
            )
        model = Model.from_centers(
            centers, metric=self.metric, missing=self.missing, feature_weights=self.feature_weights
        )
        model.n_threads = self.n_threads
        self._adopt(model)

    def _model_for(self, X: Any) -> Model:
        """The model with the estimator's present `n_threads`, once X's column names are checked."""
        if "model_" not in vars(self):
            check_is_fitted(self, "model_")
        model = self.model_
        if X is not None and (model.feature_names or hasattr(X, "columns")) and column_names(X) != model.feature_names:
            self._report_other_names(X)
        if self.n_threads != model.n_threads:
            model = copy.copy(model)
            model.n_threads = self.n_threads
        return model

    def _report_other_names(self, X: Any) -> None:
        """Warn or refuse in scikit-learn's words. It cannot read repeated names, which the model checks itself."""
        labels = column_labels(X)
        if len(set(labels)) == len(labels):
            # scikit-learn finds a Dask dataframe's names in the empty frame that describes it.
            frame = X._meta if hasattr(type(X), "npartitions") else X
            validate_data(self, frame, reset=False, skip_check_array=True, ensure_2d=False)

    def _feed(self, X: Any, sample_weight: Any, reassignment_ratio: float, label: bool) -> Self:
        """Move the fitted centres by one more batch."""
        stream = Stream.after(self._model_for(X), self._checkpoint)
        with limit_threads(self.n_threads):
            stream = stream.feed(X, sample_weight, reassignment_ratio, label)
        return self._adopt(stream.model, stream.checkpoint())

    def _stored_state(self) -> dict[str, Any]:
        state = dict(vars(self))
        for name in "init", "feature_weights":
            if is_lazy(state.get(name)):  # Rows cut from a Dask array would bring the graph of all of it.
                state[name] = state[name].compute()
        return state

    def _restore(self, state: dict[str, Any]) -> None:
        self.__dict__.update(state)

    def predict(self, X: Matrix) -> NDArray[np.int32] | MaybeLazy:
        """Each row's nearest centre, the lowest index on a tie. See `Model.predict`."""
        return self._model_for(X).predict(X)

    def nearest(self, X: Matrix, m: int = 1) -> tuple[NDArray[np.int32] | MaybeLazy, NDArray[np.floating] | MaybeLazy]:
        """The labels of each row's m nearest centres, and its distances to them. See `Model.nearest`."""
        return self._model_for(X).nearest(X, m)

    def transform(self, X: Matrix) -> NDArray[np.floating] | MaybeLazy:
        """Each row's distance to each centre; for cosine, 1 - cos. See `Model.transform`."""
        return self._model_for(X).transform(X)

    def score(self, X: Matrix, y: Any = None, sample_weight: SampleWeight = None) -> float:
        """Minus the residual sum of squares of X. `y` is ignored."""
        return self._model_for(X).score(X, sample_weight)

    def membership(self, X: Matrix) -> NDArray[np.floating]:
        """The soft counterpart of `predict`: weights that sum to 1 for each row, largest at its label."""
        return self._model_for(X).membership(X)

    def warmup(self, *, sparse: bool = True) -> None:
        """Compile what `predict` and `nearest` need, at any batch size. See `Model.warmup`."""
        self._model_for(None).warmup(sparse=sparse)

    def to_sklearn(self) -> "KMeans | Pipeline":
        """A fitted object of scikit-learn's own classes that predicts the same labels. See `Model.to_sklearn`."""
        return self._model_for(None).to_sklearn()

    def save(self, path: Destination) -> None:
        """Write the model to a path or a binary file object, in the format that `fastkm.load` reads."""
        model, parameters = self._model_for(None), self.get_params()
        if hasattr(parameters.get("feature_weights"), "keys"):  # JSON would turn positions into names.
            parameters["feature_weights"] = model.feature_weights
        model.save(path, estimator=estimator_field(self._saved_as, parameters))

    def fit_predict(self, X: Matrix, y: Any = None, sample_weight: SampleWeight = None) -> Labels | MaybeLazy:
        """Fit, and return `labels_`."""
        return self.fit(X, sample_weight=sample_weight).labels_

    def fit_transform(
        self, X: Matrix, y: Any = None, sample_weight: SampleWeight = None
    ) -> NDArray[np.floating] | MaybeLazy:
        """Fit, and return each row's distance to each centre."""
        return self.fit(X, sample_weight=sample_weight).model_.transform(X)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = self.metric != "geographic"
        tags.input_tags.allow_nan = self.missing == "ignore"
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags


_MODEL_ATTRIBUTES = [name for name, value in vars(BaseKMeans).items() if isinstance(value, _FromModel)]
