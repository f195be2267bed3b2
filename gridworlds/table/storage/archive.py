"""The container of a saved model: an `.npz` archive of plain arrays, with a format version."""

import json
import math
import os
import zipfile
import zlib
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.lib import format as npy_format
from numpy.typing import NDArray

from gridworlds.table.arrays import MAX_ENTRIES
from gridworlds.table.files import write_atomically

FORMAT_NAME = "gridworlds-mdp"
FORMAT_VERSION = 1

MAX_METADATA_BYTES = 10**9
"""Labels and observations: about thirty million named states."""
MAX_ARCHIVE_BYTES = 40 * MAX_ENTRIES
"""The arrays of the largest table, with its metadata."""
MAX_EXPANSION, MIN_EXPANDED_BYTES = 100, 10**8
"""A recompressed archive may expand by this factor, or to this size."""

type Arrays = Mapping[str, NDArray[Any]]


def write_archive(path: str | os.PathLike[str], metadata: object, arrays: Arrays) -> None:
    """Write `metadata` as JSON with `arrays`. If this fails, an existing file is unchanged."""
    text = json.dumps(metadata, allow_nan=False, separators=(",", ":")).encode()
    check_metadata_size(len(text))
    members: dict[str, Any] = {
        "format": np.array(FORMAT_NAME),
        "version": np.array(FORMAT_VERSION, np.int64),
        "metadata": np.frombuffer(text, np.uint8),
    }
    with write_atomically(path) as file:
        np.savez(file, allow_pickle=False, **members, **arrays)


def check_metadata_size(byte_count: int) -> None:
    """Raise if labels and observations of this size exceed the limit."""
    if byte_count > MAX_METADATA_BYTES:
        raise ValueError(
            f"The labels and observations need {byte_count:,} bytes; the limit for a saved model "
            f"is {MAX_METADATA_BYTES:,}. Save the model of the env without observation wrappers."
        )


def read_archive(path: str | os.PathLike[str]) -> tuple[Any, Arrays]:
    """Return the metadata and the arrays. Sizes are checked before anything is allocated."""
    with open(path, "rb") as file:
        if file.read(2) != b"PK":
            raise _build_foreign_file_error(path)
        try:
            with zipfile.ZipFile(file) as archive:
                _check_archive(archive, path)
                names = [name.removesuffix(".npy") for name in archive.namelist()]
                arrays = {name: _read_array(archive, name) for name in names}
            return json.loads(arrays["metadata"].tobytes()), arrays
        except _RejectedFileError as error:
            raise ValueError(str(error)) from None
        except (
            zipfile.BadZipFile,
            zlib.error,
            EOFError,
            OSError,
            RuntimeError,
            KeyError,
            ValueError,
        ) as error:
            raise build_damaged_file_error(path, error) from None


def build_damaged_file_error(path: str | os.PathLike[str], error: Exception) -> ValueError:
    """Return the error for a file whose contents raised `error`."""
    cause = f"it has no {error}" if isinstance(error, KeyError) else str(error).rstrip(".")
    return ValueError(f"{path} is truncated or damaged: {cause}. Save the model again.")


class _RejectedFileError(Exception):
    """The archive is intact, but is foreign, newer or too large."""


def _check_archive(archive: zipfile.ZipFile, path: str | os.PathLike[str]) -> None:
    sizes = {member.filename: member.file_size for member in archive.infolist()}
    is_small = all(sizes.get(name, math.inf) < 1024 for name in ("format.npy", "version.npy"))
    if not is_small or _read_array(archive, "format").tolist() != FORMAT_NAME:
        raise _RejectedFileError(_build_foreign_file_error(path))
    version = _read_array(archive, "version").tolist()
    if type(version) is not int or version < 1:
        raise ValueError(f"its format version is {version!r}")
    if version > FORMAT_VERSION:
        raise _RejectedFileError(
            f"{path} has format version {version}, and this release reads up to version "
            f"{FORMAT_VERSION}. Upgrade with: pip install --upgrade gridworlds-mdp"
        )
    expansion_limit = max(MAX_EXPANSION * os.path.getsize(path), MIN_EXPANDED_BYTES)
    for size, limit in (
        (sum(sizes.values()), min(MAX_ARCHIVE_BYTES, expansion_limit)),
        (sizes["metadata.npy"], MAX_METADATA_BYTES + 1024),
    ):
        if size > limit:
            raise _RejectedFileError(
                f"{path} is too large: it expands to {size:,} bytes, and the limit is {limit:,}."
            )


def _read_array(archive: zipfile.ZipFile, name: str) -> NDArray[Any]:
    member = archive.getinfo(f"{name}.npy")
    with archive.open(member) as file:
        if npy_format.read_magic(file) != (1, 0):
            raise ValueError(f"{name} is not in NPY format 1.0")
        shape, _, dtype = npy_format.read_array_header_1_0(file)
        if dtype.hasobject:
            raise ValueError(f"{name} is a pickle, which is never loaded")
        if math.prod(shape) * dtype.itemsize != member.file_size - file.tell():
            raise ValueError(f"the size of {name} does not match its shape {shape}")
        file.seek(0)
        return npy_format.read_array(file, allow_pickle=False)


def _build_foreign_file_error(path: str | os.PathLike[str]) -> ValueError:
    return ValueError(
        f"{path} is not a model that MDP.save wrote. Read arrays with MDP.from_arrays, and a CSV "
        "file with MDP.from_transitions."
    )
