"""Refusing a table that would not fit in memory, because the readers abort the process when it runs out."""

import gzip
import io
import zipfile
import zlib
from typing import BinaryIO

from fastkm.core import memory
from fastkm.core.validation import TooLargeError

from .errors import explained

# A table of typical numbers takes about this many times the size of its text while it is read.
_EXPANSION = 8
# Few real tables compress by more than this.
_USUAL_RATIO = 20
#: The memory that a cell takes beside its text, in Arrow and if it passes through Python.
CELL_BYTES, PYTHON_CELL_BYTES = 32, 160
_ADVICE = "Save the table as Parquet or .npy, whose numbers stay on disk"


def decompress_gzip(label: str, packed: bytes) -> bytes:
    """The content of a gzip file. No more than the limit is ever decompressed."""
    limit = _decompression_limit()
    damaged = explained(f"cannot read {label}", gzip.BadGzipFile, EOFError, zlib.error)
    with damaged, gzip.GzipFile(fileobj=io.BytesIO(packed)) as file:
        data = file.read(min(limit, _USUAL_RATIO * len(packed)))
        # Measuring the rest without keeping it is several times quicker, and takes no memory.
        size = file.seek(limit + 1)
        if size > limit:
            raise _expands_too_far(label, limit)
        if size == len(data):
            return data
        file.seek(0)
        return file.read(size)


def check_zip(label: str, file: BinaryIO) -> None:
    """Refuse an archive whose members expand past the limit."""
    limit = _decompression_limit()
    # zipfile raises RuntimeError for a member that is encrypted or has an unknown compression.
    damaged = explained(f"cannot read {label}", zipfile.BadZipFile, RuntimeError, EOFError, zlib.error)
    with damaged, zipfile.ZipFile(file) as archive:
        if sum(member.file_size for member in archive.infolist()) > limit:
            raise _expands_too_far(label, limit)
        if archive.testzip():  # A member that is larger than it claims fails its checksum.
            raise zipfile.BadZipFile("the archive is damaged")


def check_cells(label: str, n_characters: int, n_cells: int, cell_bytes: int) -> None:
    """Refuse to split text into more cells than the memory holds. Reading copies the text twice."""
    needed = 2 * n_characters + n_cells * cell_bytes
    if not memory.fits(needed, 1):
        raise TooLargeError(
            f"{label} needs about {_megabytes(needed)} for its {n_cells:,} cells, "
            f"but {_megabytes(memory.free_bytes())} are free. {_ADVICE}"
        )


def count_lines(text: bytes) -> int:
    return (text.count(b"\n") or text.count(b"\r")) + (not text.endswith((b"\n", b"\r")))


def _decompression_limit() -> int:
    return memory.free_bytes() // _EXPANSION


def _expands_too_far(label: str, limit: int) -> TooLargeError:
    return TooLargeError(
        f"{label} expands past the limit of {_megabytes(limit)}, which is 1/{_EXPANSION} of the free memory. {_ADVICE}"
    )


def _megabytes(n_bytes: int) -> str:
    return f"{n_bytes / 1e6:,.0f} MB"
