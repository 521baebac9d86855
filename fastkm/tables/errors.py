"""One-line messages that are safe to print."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager


def quoted(cell: object) -> str:
    """A cell or name, shortened, with line breaks and terminal codes escaped."""
    text = str(cell)
    return repr(text if len(text) <= 60 else text[:57] + "...")


def listed(names: Sequence[str], most: int = 12) -> str:
    rest = f" and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(map(quoted, names[:most])) + rest


@contextmanager
def explained(failure: str, *kinds: type[Exception]) -> Iterator[None]:
    """Turn a file library's own errors, often many lines long, into a ValueError."""
    try:
        yield
    except MemoryError:  # Arrow's is one of its own errors too, but it is not the file's fault.
        raise
    except kinds as error:
        cause = str(error).strip().partition("\n")[0]
        raise ValueError(f"{failure}: {''.join(filter(str.isprintable, cause))[:200]}") from error
