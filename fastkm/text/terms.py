"""The terms of documents, counted and weighted as TF-IDF."""

import collections
import itertools
import operator
import re
import unicodedata
from collections.abc import Iterable, Mapping, Sequence

import numpy as np
from scipy import sparse

from .stop_words import ENGLISH

# Scripts without spaces between words: Thai and Lao, Myanmar, Khmer, kana and Han.
_UNSPACED = "\u0e01-\u0edf\u1000-\u103f\u1780-\u17d3\u3041-\u30fa\u30fc\u3400-\u9fff\uf900-\ufaff\U00020000-\U000323af"
# \w leaves out the combining marks of Latin, Hebrew, Arabic and the scripts of India.
_MARKS = "\u0300-\u036f\u05b0-\u05bd\u064b-\u065f\u0900-\u0963\u0966-\u0dff"
_UNSPACED_RUN, _WORD = f"[{_UNSPACED}]+", f"[\\w{_MARKS}]{{2,}}"
_ASCII_WORDS = re.sub(rb"\W", b" ", bytes(range(256))).lower()


def _pieces(text: str) -> list[str]:
    """A text's terms, and more that `_is_term` rules out."""
    if text.isascii():
        return text.encode().translate(_ASCII_WORDS).decode().split()
    text, pieces = unicodedata.normalize("NFKC", text).lower(), []
    for run in re.findall(_UNSPACED_RUN, text):
        pieces += [*run, *map(operator.add, run, run[1:])]
    return pieces + re.findall(_WORD, re.sub(_UNSPACED_RUN, " ", text))


def _is_term(piece: str) -> bool:
    return len(piece) > 1 or not piece.isascii()


def _stop_terms(stop_words: Iterable[str] | None) -> frozenset[str]:
    """The English ones and the user's, split as documents are. None gives none."""
    if stop_words is None:
        return frozenset()
    words = [] if isinstance(stop_words, str) else list(stop_words)
    if isinstance(stop_words, str) and stop_words != "english" or not all(isinstance(word, str) for word in words):
        raise ValueError(f"Expected stop_words to be a list of words, or None; got {stop_words!r}.")
    return ENGLISH.union(*map(_pieces, words))


def split_terms(text: str, stop_words: Iterable[str] | None = ()) -> list[str]:
    """Lower-case words without stop words; in scripts without spaces, characters and their pairs.

    Parameters
    ----------
    text : str
    stop_words : list of str or None
        As for `cluster_documents`.

    Returns
    -------
    list of str

    Examples
    --------
    >>> fastkm.text.split_terms("The cars are fast")
    ['cars', 'fast']
    """
    unwanted = _stop_terms(stop_words)
    return [piece for piece in _pieces(text) if _is_term(piece) and piece not in unwanted]


class Corpus:
    """Documents as runs of numbers, one number for each distinct piece."""

    def __init__(self, documents: Sequence[str]) -> None:
        numbers: dict[str, int] = collections.defaultdict(itertools.count().__next__)
        lengths = [0]

        def numbered(text: str) -> map:
            pieces = _pieces(text)
            lengths.append(len(pieces))
            return map(numbers.__getitem__, pieces)

        self._pieces = np.fromiter(itertools.chain.from_iterable(map(numbered, documents)), np.int32)
        self._starts, self._n_distinct = np.cumsum(lengths), len(numbers)
        self._number_of = {piece: number for piece, number in numbers.items() if _is_term(piece)}

    def terms(self, stop_words: Iterable[str] | None) -> list[str]:
        return sorted(self._number_of.keys() - _stop_terms(stop_words))

    def counts(self, columns: Mapping[str, int]) -> sparse.csr_matrix:
        """How often each document has each term of `columns`."""
        width = len(columns)
        column_of = np.full(self._n_distinct, width, np.int32)  # A last column collects the other pieces.
        column_of[list(self._number_of.values())] = [columns.get(term, width) for term in self._number_of]
        parts = np.ones(len(self._pieces), np.float32), column_of[self._pieces], self._starts
        # Transposing twice sorts the columns in linear time.
        counts = sparse.csr_matrix(parts, (len(self._starts) - 1, width + 1)).tocsc()[:, :width]
        counts.sum_duplicates()
        return counts.tocsr()


def inverse_frequencies(n_documents_with: np.ndarray, n_documents: int) -> np.ndarray:
    """Smoothed, as if one more document had every term."""
    return (np.log((n_documents + 1) / (n_documents_with + 1)) + 1).astype(np.float32)


def weigh(counts: sparse.csr_matrix, idf: np.ndarray) -> sparse.csr_matrix:
    """Turn counts into TF-IDF, in place. Cosine ignores a row's length, so none is normalised."""
    counts.data = (np.log(counts.data) + 1) * np.asarray(idf, np.float32)[counts.indices]
    return counts
