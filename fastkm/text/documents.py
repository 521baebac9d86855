"""Clustering documents: TF-IDF, then cosine k-means."""

from collections.abc import Iterable
from typing import Any, Unpack

import numpy as np
from scipy import sparse

from fastkm.api import kmeans
from fastkm.core.hints import CountOrAuto, FitOptions, SampleWeight
from fastkm.core.lazy import lazy
from fastkm.core.validation import check_count
from fastkm.kernels.threads.limits import limit_threads
from fastkm.models.file import Destination
from fastkm.models.model import Model
from fastkm.models.pickling import VersionedPickle
from fastkm.options import Options

from .terms import Corpus, inverse_frequencies, split_terms, weigh

__all__ = ["DocumentClusters", "cluster_documents", "split_terms"]

# In a corpus of this size, a term that only one document has is noise.
_LEAST_DOCUMENTS_TO_PRUNE = 1000


def _numbered(terms: list[str]) -> dict[str, int]:
    return {term: j for j, term in enumerate(terms)}


def _as_documents(texts: Any) -> list[str]:
    if isinstance(texts, str | bytes) or not isinstance(texts, Iterable) or hasattr(texts, "columns"):
        raise ValueError(f"Expected texts to be a sequence of strings, one a document; got {type(texts).__name__}.")
    documents = list(texts)
    for i, text in enumerate(documents):
        if not isinstance(text, str):
            if not (text is None or str(text) in ("nan", "<NA>")):  # How dataframes spell a missing text.
                raise ValueError(f"Expected each document to be a string; document {i} is {type(text).__name__}.")
            documents[i] = ""
    return documents


class DocumentClusters(VersionedPickle):
    """The result of `cluster_documents`.

    Attributes
    ----------
    model : Model
        Of the documents' TF-IDF rows.
    vocabulary : list of str
        The term of each feature.
    idf : ndarray of shape (n_features,)
        Each term's inverse document frequency.
    """

    __module__ = "fastkm.text"  # Pickles name the class by its public path.

    def __init__(
        self, model: Model, vocabulary: list[str], idf: np.ndarray, similarities: np.ndarray | None = None
    ) -> None:
        self.model, self.vocabulary, self.idf, self._similarities = model, vocabulary, idf, similarities
        if not len(self.vocabulary) == len(self.idf) == self.model.n_features:
            raise ValueError(
                f"Expected a term and an idf for each of {self.model.n_features} features; "
                f"got {len(self.vocabulary)} and {len(self.idf)}."
            )

    def __repr__(self) -> str:
        return f"DocumentClusters(n_clusters={self.model.n_clusters}, n_terms={len(self.vocabulary)})"

    @property
    def labels(self) -> np.ndarray:
        """A document without a usable term has label -1."""
        labels, similarities = self.model.labels, self.similarities
        return labels if similarities is None else np.where(np.isnan(similarities), np.int32(-1), labels)

    @property
    def similarities(self) -> np.ndarray | None:
        """Each fitted document's cosine with its centre, or NaN if it has no usable term. None without labels."""
        return None if self.model.labels is None else self._similarities

    @lazy
    def _columns(self) -> dict[str, int]:
        return _numbered(self.vocabulary)

    def vectorize(self, texts: Iterable[str]) -> Any:
        """The sparse rows that `model` takes. Unknown terms are left out."""
        documents = _as_documents(texts)
        if not documents:
            raise ValueError("Expected at least one document; got none.")
        return weigh(Corpus(documents).counts(self._columns), self.idf)

    def predict(self, texts: Iterable[str]) -> np.ndarray:
        """Each text's cluster; -1 for a text without a known term."""
        X = self.vectorize(texts)
        return np.where(np.diff(X.indptr) == 0, np.int32(-1), self.model.predict(X))

    def top_terms(self, n: int = 10) -> list[list[str]]:
        """For each cluster, up to n of its terms: those whose weight most exceeds that in the other clusters."""
        check_count("n", n)
        sizes = self.model.cluster_sizes
        return _top_terms(
            self.model.centers, np.ones(self.model.n_clusters) if sizes is None else sizes, self.vocabulary, n
        )

    def typical_documents(self, n: int = 3) -> list[np.ndarray]:
        """For each cluster, the places of up to n of its documents, the nearest to its centre first."""
        check_count("n", n)
        labels, similarities = self.labels, self.similarities
        if similarities is None:
            raise ValueError(
                "A saved model keeps no documents, nor does one whose centres were changed, so it has no typical ones."
            )
        usable = np.flatnonzero(~np.isnan(similarities))
        order = usable[np.lexsort((-similarities[usable], labels[usable]))]
        cuts = np.searchsorted(labels[order], np.arange(1, self.model.n_clusters))
        return [members[:n] for members in np.split(order, cuts)]

    def save(self, path: Destination) -> None:
        """Write a file that `fastkm.load` reads. It has the vocabulary, and no document."""
        self.model.save(path, vocabulary=list(self.vocabulary), idf=np.asarray(self.idf))

    def _stored_state(self) -> dict[str, Any]:
        state = {name: value for name, value in vars(self).items() if name not in ("_columns", "_similarities")}
        return state | {"similarities": self.similarities}

    def _restore(self, state: dict[str, Any]) -> None:
        self._similarities = state.pop("similarities", None)
        vars(self).update(state)


def _top_terms(centers: np.ndarray, sizes: np.ndarray, vocabulary: list[str], n: int) -> list[list[str]]:
    everywhere = np.einsum("i,ij->j", sizes, centers)
    # Pairs say more to a reader than the single characters that they consist of.
    is_character = np.array([len(term) == 1 for term in vocabulary])
    tops = []
    for center, size in zip(centers, sizes, strict=True):
        present = np.flatnonzero(center > 0)
        elsewhere = (everywhere[present] - size * center[present]) / max(1, sizes.sum() - size)
        order = np.lexsort((elsewhere - center[present], is_character[present]))
        tops.append([vocabulary[j] for j in present[order[:n]]])
    return tops


def top_terms_of(
    texts: Iterable[str], labels: np.ndarray, k: int, stop_words: Iterable[str] | None = (), n: int = 10
) -> list[list[str]]:
    """The terms that set apart clusters that were found in another way, such as from the texts' embeddings."""
    X, vocabulary, _ = vectorize_documents(texts, stop_words=stop_words)
    lengths = np.sqrt(np.asarray(X.multiply(X).sum(axis=1)).ravel())
    usable = np.flatnonzero((labels >= 0) & (lengths > 0))
    sizes = np.bincount(labels[usable], minlength=k)
    shares = 1 / (lengths[usable] * sizes[labels[usable]])
    means = sparse.csr_matrix((shares, (labels[usable], usable)), shape=(k, len(labels))) @ X
    return _top_terms(means.toarray(), sizes, vocabulary, n)


def vectorize_documents(
    texts: Iterable[str], *, stop_words: Iterable[str] | None = ()
) -> tuple[Any, list[str], np.ndarray]:
    """The TF-IDF rows that `cluster_documents` clusters, their vocabulary and its inverse document frequencies."""
    documents = _as_documents(texts)
    prune = sum(map(bool, documents)) >= _LEAST_DOCUMENTS_TO_PRUNE
    corpus = Corpus(documents)
    terms = corpus.terms(stop_words)
    counts = corpus.counts(_numbered(terms))
    n_documents_with = np.bincount(counts.indices, minlength=len(terms))
    kept = np.flatnonzero(n_documents_with >= (2 if prune else 1))
    if not len(kept):
        raise ValueError(
            f"None of the {len(documents)} documents has a usable term: a word of two or more characters that is "
            f"no stop word{' and occurs in two documents' if prune else ''}."
        )
    idf = inverse_frequencies(n_documents_with[kept], len(documents))
    return weigh(counts[:, kept], idf), [terms[j] for j in kept.tolist()], idf


def cluster_documents(
    texts: Iterable[str],
    n_clusters: CountOrAuto = 8,
    *,
    sample_weight: SampleWeight = None,
    stop_words: Iterable[str] | None = (),
    **options: Unpack[FitOptions],
) -> DocumentClusters:
    """Group texts by topic.

    Parameters
    ----------
    texts : iterable of str
        None and NaN count as empty texts. A text without a usable term gets label -1.
    n_clusters : int or "auto"
    sample_weight : array of shape (n_texts,), optional
    stop_words : list of str or None
        Words to leave out besides the English stop words. None keeps every word.
    **options
        Those of `fastkm.kmeans`.

    Returns
    -------
    DocumentClusters

    Examples
    --------
    >>> cluster_documents(["red apples", "green apples", "fast cars"], 1).top_terms(1)
    [['apples']]
    """
    options.setdefault("metric", "cosine")
    if Options.parse(options).metric != "cosine":
        raise ValueError(f'Expected metric="cosine" for documents; got {options["metric"]!r}.')
    X, vocabulary, idf = vectorize_documents(texts, stop_words=stop_words)
    n_usable = np.count_nonzero(np.diff(X.indptr))
    if isinstance(n_clusters, int | np.integer) and n_clusters > n_usable:
        raise ValueError(
            f"Expected {n_clusters} or more documents with a usable term; only {n_usable} of the {X.shape[0]} have one."
        )
    model = kmeans(X, n_clusters, sample_weight=sample_weight, **options)
    with limit_threads(model.n_threads):
        points: Any = model.bind(X)
        distances = points.own_distances(model.space.internal(model.centers), model.labels)
    similarities = 1 - model.space.inertia(distances)
    similarities[points.directionless] = np.nan
    model.cluster_sizes = np.bincount(model.labels[~np.isnan(similarities)], minlength=model.n_clusters)
    return DocumentClusters(model, vocabulary, idf, similarities)
