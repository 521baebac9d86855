"""What the pickles of models, estimators and document clusters share: a version, and copies that bypass it."""

import copy
from typing import Any, Self

from . import migration

VERSION = 1
_VERSION_KEY = "fastkm_pickle_version"


class VersionedPickle:
    """Pickles an object as a versioned dictionary of plain values, so that its internals are free to change."""

    def _stored_state(self) -> dict[str, Any]:
        """The state in the current version. It may hold no object of an internal class."""
        raise NotImplementedError

    def _restore(self, state: dict[str, Any]) -> None:
        raise NotImplementedError

    def __getstate__(self) -> dict[str, Any]:
        return self._stored_state() | {_VERSION_KEY: VERSION}

    def __setstate__(self, state: dict[str, Any]) -> None:
        state = dict(state)
        version = state.pop(_VERSION_KEY, None)
        if version is None:
            migration.restore(self, state)
        elif version == VERSION:
            self._restore(state)
        else:
            raise ValueError(
                f"This {type(self).__name__} has the newer pickle version {version}; "
                f"this fastkm reads {VERSION}, so upgrade it"
            )

    # Unlike a pickle, a copy keeps everything, lazy labels too.
    def __copy__(self) -> Self:
        duplicate = object.__new__(type(self))
        vars(duplicate).update(vars(self))
        return duplicate

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        duplicate = memo[id(self)] = object.__new__(type(self))
        vars(duplicate).update(copy.deepcopy(vars(self), memo))
        return duplicate


def is_lazy(value: Any) -> bool:
    """Whether `value` is a Dask collection, whose pickle would hold its graph and the data in that."""
    return hasattr(type(value), "__dask_graph__")
