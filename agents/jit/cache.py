"""The files that hold compiled kernels. Looking for one does not import numba."""

import hashlib
import os
import sys
import uuid
from contextlib import suppress
from functools import cache
from pathlib import Path

import numpy as np

CHECKSUM_SIZE = hashlib.sha256().digest_size


class CacheEntry:
    """The files of one version of one kernel, one for each signature.

    A file that is damaged or cannot be read or written is a cache miss, never an error.
    """

    def __init__(self, key: str) -> None:
        self.key = key

    def exists(self) -> bool:
        """Return whether any signature is stored."""
        return any(any(path.glob(f"{self.key}.*.nbc")) for path in list_cache_directories())

    def read(self, signature: str) -> bytes | None:
        """Return the data stored for `signature`, or None."""
        for directory in list_cache_directories():
            with suppress(OSError):
                contents = (directory / f"{self.key}.{signature}.nbc").read_bytes()
                checksum, data = contents[:CHECKSUM_SIZE], contents[CHECKSUM_SIZE:]
                if hashlib.sha256(data).digest() == checksum:
                    return data
        return None

    def write(self, signature: str, data: bytes) -> None:
        """Store `data` atomically in the first writable cache directory."""
        for directory in list_cache_directories():
            temporary = directory / f"{uuid.uuid4().hex}.tmp"
            try:
                directory.mkdir(parents=True, exist_ok=True)
                temporary.write_bytes(hashlib.sha256(data).digest() + data)
                temporary.replace(directory / f"{self.key}.{signature}.nbc")
                return
            except OSError:
                with suppress(OSError):
                    temporary.unlink()


def list_cache_directories() -> list[Path]:
    """Return the cache directories in order of preference."""
    if configured := os.environ.get("NUMBA_CACHE_DIR"):
        return [Path(configured, "gridworlds")]
    directories = [Path(__file__).parent / "__pycache__"]
    with suppress(RuntimeError):  # The user has no home directory.
        variable = "LOCALAPPDATA" if sys.platform == "win32" else "XDG_CACHE_HOME"
        directories.append(Path(os.environ.get(variable) or Path.home() / ".cache", "gridworlds"))
    return directories


@cache
def get_toolchain_versions() -> tuple[str, ...]:
    """Return the versions of Python, NumPy and numba, on which compiled code depends."""
    from importlib import metadata

    versions = f"{sys.implementation.cache_tag}{getattr(sys, 'abiflags', '')}", np.__version__
    try:
        return *versions, metadata.version("numba")
    except metadata.PackageNotFoundError:
        return versions
