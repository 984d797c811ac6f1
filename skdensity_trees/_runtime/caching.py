"""Files of machine code: their names, their format, and the directories that hold them.

A file's name has digests of everything that its code depends on, so a stale file is never opened
and installations can share a directory. The file holds a checksum and then the payload. Damaged
machine code could crash the process, and the checksum also detects a truncated or concurrent
write, so there is no index and no lock.
"""

import platform
from contextlib import suppress
from importlib.machinery import EXTENSION_SUFFIXES
from pathlib import Path

import llvmlite
import numba
from numba.misc.appdirs import user_cache_dir

from .fingerprints import DIGEST_LENGTH, compute_digest
from .targets import Target

PACKAGE_DIRECTORY = Path(__file__).parents[1] / "_machine_code"
"""Where a wheel ships its machine code."""

_SUFFIX = ".kernel"
# The settings of `numba.config` that change the generated code.
_CODE_SETTINGS = ("BOUNDSCHECK", "DEBUGINFO_DEFAULT", "OPT", "USING_SVML")


def make_file_name(kernel_name: str, code_digest: str, target: Target) -> str:
    """Return ``<kernel>.<digest of the environment and target>.<digest of the code>.kernel``."""
    environment = (
        EXTENSION_SUFFIXES[0],  # The Python version, its ABI and the operating system.
        platform.machine(),
        numba.__version__,
        llvmlite.__version__,
        [getattr(numba.config, name) or 0 for name in _CODE_SETTINGS],
        tuple(target),
    )
    return f"{kernel_name}.{compute_digest(repr(environment).encode())}.{code_digest}{_SUFFIX}"


def list_cache_directories() -> list[Path]:
    """Return the directories to read, in order. The first writable one receives new files."""
    configured = [Path(numba.config.CACHE_DIR, "skdensity_trees")] if numba.config.CACHE_DIR else []
    return [*configured, PACKAGE_DIRECTORY, Path(user_cache_dir("skdensity_trees", False))]


def read_cached(file_name: str) -> bytes | None:
    """Return the payload of the first intact file named `file_name`, or None if there is none."""
    for directory in list_cache_directories():
        with suppress(OSError):
            content = (directory / file_name).read_bytes()
            payload = content[DIGEST_LENGTH:]
            if content[:DIGEST_LENGTH] == compute_digest(payload).encode():
                return payload
    return None


def write_cached(file_name: str, payload: bytes, directories: list[Path]) -> Path | None:
    """Write to the first writable one of `directories`. Return the path, or None if none is."""
    for directory in directories:
        path = directory / file_name
        with suppress(OSError):
            directory.mkdir(parents=True, exist_ok=True)
            path.write_bytes(compute_digest(payload).encode() + payload)
            # Other directories are shared with installations that may need other versions.
            if directory == PACKAGE_DIRECTORY:
                _delete_other_versions(path)
            return path
    return None


def _delete_other_versions(path: Path) -> None:
    """Delete the files that differ from `path` only in the digest of the code."""
    kernel_and_environment = path.stem.rpartition(".")[0]
    for other_path in path.parent.glob(f"{kernel_and_environment}.*{_SUFFIX}"):
        if other_path != path:
            other_path.unlink(missing_ok=True)
