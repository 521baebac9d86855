"""The model file: a ZIP archive of one JSON header and .npy arrays. docs/model-format.md describes it."""

import contextlib
import io
import json
import math
import os
import zipfile
from collections.abc import Iterator, Mapping
from typing import IO, Any

import numpy as np

from fastkm.core.files import atomic_write

FORMAT, VERSION = "fastkm-model", 2
# A reader of version 1 would ignore these fields, and then label rows wrongly.
_FIELDS_OF_VERSION_2 = "missing", "cutoff", "prices", "m"
_HEADER = "model.json"
# What zipfile, json and NumPy raise for bytes that they cannot read.
_UNREADABLE = (zipfile.BadZipFile, EOFError, KeyError, OSError, RuntimeError, TypeError, ValueError)

Destination = str | os.PathLike[str] | IO[bytes]


def version_of(fields: Mapping[str, Any]) -> int:
    """The oldest version that holds these fields, so that older releases read all that they can."""
    is_new = any(name in fields for name in _FIELDS_OF_VERSION_2) or fields.get("metric") == "geographic"
    preparation = fields["table"]["preparation"] if "table" in fields else {}
    return 2 if is_new or any(preparation.get(name) for name in ("log", "categories", "vectors")) else 1


def write_fields(destination: Destination, fields: Mapping[str, Any]) -> None:
    """Arrays become members of their own, and the rest the header. The same fields give the same bytes."""
    arrays = {name: value for name, value in fields.items() if isinstance(value, np.ndarray)}
    header = {"format": FORMAT, "version": version_of(fields)}
    header |= {name: fields[name] for name in fields if name not in arrays}
    header["arrays"] = list(arrays)  # So that the loss of an optional one is noticed.
    # An archive that cannot seek is laid out differently, so a file object gets the finished bytes.
    opened = atomic_write(destination) if isinstance(destination, str | os.PathLike) else _buffered(destination)
    with opened as file, zipfile.ZipFile(file, "w") as archive:
        archive.writestr(zipfile.ZipInfo(_HEADER), json.dumps(header, indent=1, allow_nan=False))
        for name, array in arrays.items():
            with archive.open(zipfile.ZipInfo(f"{name}.npy"), "w", force_zip64=True) as member:
                np.lib.format.write_array(member, np.ascontiguousarray(array), allow_pickle=False)


@contextlib.contextmanager
def _buffered(file: IO[bytes]) -> Iterator[IO[bytes]]:
    _check_binary(file, "write")
    buffer = io.BytesIO()
    yield buffer
    file.write(buffer.getvalue())


def _opened(source: Destination) -> IO[bytes]:
    if isinstance(source, str | os.PathLike):
        return open(source, "rb")
    _check_binary(source, "read")
    return io.BytesIO(source.read())  # A pipe or a download cannot seek, as reading an archive must.


def _check_binary(file: Any, method: str) -> None:
    if isinstance(file, io.TextIOBase) or not hasattr(file, method):
        raise TypeError(f"Expected a path or a file object opened in binary mode; got {type(file).__name__}.")


def name_of(source: Destination) -> str:
    """What an error calls the file."""
    return str(source if isinstance(source, str | os.PathLike) else getattr(source, "name", "The file"))


def estimator_field(class_name: str, parameters: Mapping[str, Any]) -> dict[str, Any]:
    """An estimator for the header. Parameters that JSON cannot hold, such as a callback, are left out."""
    plain = {}
    for name, value in parameters.items():
        with contextlib.suppress(AttributeError, TypeError, ValueError):
            plain[name] = json.loads(json.dumps(value, allow_nan=False, default=lambda array: array.tolist()))
    return {"class": class_name, "parameters": plain}


def read_fields(source: Destination) -> dict[str, Any]:
    """The header's fields and the arrays, by name."""
    path = name_of(source)
    with _opened(source) as file:
        if file.read(2) != b"PK":
            raise ValueError(f"{path} is {'not a fastkm model file' if file.tell() else 'empty'}")
        try:
            with zipfile.ZipFile(file) as archive:
                fields: Any = None
                if _HEADER in archive.namelist():
                    _check_members(archive, file.seek(0, os.SEEK_END))
                    fields = json.loads(archive.read(_HEADER))
                is_model = isinstance(fields, dict) and fields.get("format") == FORMAT
                if is_model and fields["version"] in range(1, VERSION + 1):
                    return fields | {name: _read_array(archive, name) for name in dict.fromkeys(fields["arrays"])}
        except _UNREADABLE as error:
            raise ValueError(f"{path} is truncated or damaged ({error})") from error
    if not is_model:
        raise ValueError(f"{path} is not a fastkm model file")
    version = fields["version"]
    if isinstance(version, int) and version > VERSION:
        raise ValueError(f"{path} has the newer format version {version}; this fastkm reads {VERSION}, so upgrade it")
    raise ValueError(f"{path} is damaged: {version!r} is not a format version")


def _check_members(archive: zipfile.ZipFile, file_bytes: int) -> None:
    """Refuse members that would take more memory than the file has bytes, before any is read."""
    for member in archive.infolist():
        if member.compress_type != zipfile.ZIP_STORED:
            raise ValueError(f"{member.filename} is compressed, which no member of a model file may be")
    if sum(member.compress_size for member in archive.infolist()) > file_bytes:
        raise ValueError("its members claim more bytes than it has")


def _read_array(archive: zipfile.ZipFile, name: str) -> np.ndarray:
    # Reading the whole member first verifies its checksum before NumPy believes the shape in it.
    content = archive.read(f"{name}.npy")
    member, npy = io.BytesIO(content), np.lib.format
    read_header = npy.read_array_header_1_0 if npy.read_magic(member) == (1, 0) else npy.read_array_header_2_0
    shape, _, dtype = read_header(member)
    if math.prod(shape) * dtype.itemsize > len(content):  # NumPy would allocate first and notice afterwards.
        raise ValueError(f"{name}.npy is too short for its shape {shape}")
    return npy.read_array(io.BytesIO(content), allow_pickle=False)
