"""Replacing a file in one step."""

import errno
import os
import stat
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """A draft that becomes the file at `path`, or the one it links to, unless the block fails."""
    mode = _mode_to_keep(path)
    target = path.resolve()
    # A rename is atomic only within one file system, so the draft lies beside the target.
    draft = target.parent / f".{uuid.uuid4().hex}.tmp"
    try:
        file = draft.open("xb")
        try:
            with file:
                if mode is not None:  # A private file stays private.
                    draft.chmod(mode)
                yield file
                file.flush()
                os.fsync(file.fileno())
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        if error.filename is None:
            raise
        raise OSError(error.errno, error.strerror, str(path)) from None


def _mode_to_keep(path: Path) -> int | None:
    """The permissions of the old file, if there is one. A rename would ignore what it is."""
    try:
        mode = path.stat().st_mode
    except FileNotFoundError:
        return None
    if not stat.S_ISREG(mode):
        code = errno.EISDIR if stat.S_ISDIR(mode) else errno.EINVAL
        raise OSError(code, "Not a regular file", str(path))
    # The superuser has access even to a file that was made read-only on purpose.
    if not mode & (stat.S_IWUSR | stat.S_IWGRP | stat.S_IWOTH) or not os.access(path, os.W_OK):
        raise PermissionError(errno.EACCES, "The file is read-only", str(path))
    return stat.S_IMODE(mode)
