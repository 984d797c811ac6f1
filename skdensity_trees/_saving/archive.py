"""The bytes of a file: a preamble, a JSON document, the document's arrays and a checksum."""

import json
import math
import os
import re
import struct
import zlib
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from .._runtime.fields import Record, require
from .files import replacing
from .format1 import upgrade_codecs
from .format2 import upgrade_encoders

FORMAT_VERSION = 3

_SIGNATURE = b"skdensity_trees\n"
_PREAMBLE = struct.Struct("<16sIQ")  # the signature, the version, the length of the document
_CHECKSUM = struct.Struct("<I")
# Only dtypes whose bytes are plain data: an object's would be a pointer.
_PLAIN_DTYPE = re.compile(r"\|[biu]1|<[iuf][248]|(<U|\|S)[1-9]\d{0,6}|<[mM]8\[\w{1,8}\]")


class UnknownFormatError(ValueError):
    """The file may be whole, but it is not one that this release reads."""


def write_archive(path: Path, document: Record) -> None:
    """Replace the file at `path` in one step, or leave everything as it was."""
    arrays: list[np.ndarray] = []

    def set_aside(array: np.ndarray) -> Record:
        dtype = array.dtype.newbyteorder("<")
        if not _PLAIN_DTYPE.fullmatch(dtype.str):
            raise TypeError(f"An array of dtype {array.dtype} cannot be saved.")
        arrays.append(np.asarray(array, dtype, order="C"))
        return {"$array": dtype.str, "shape": array.shape}

    text = json.dumps(document, default=set_aside, allow_nan=False, separators=(",", ":")).encode()
    parts: list[Any] = [_PREAMBLE.pack(_SIGNATURE, FORMAT_VERSION, len(text)), text]
    with replacing(path) as file:
        checksum = 0
        for part in [*parts, *map(_bytes_of, arrays)]:
            file.write(part)
            checksum = zlib.crc32(part, checksum)
        file.write(_CHECKSUM.pack(checksum))


def read_archive(path: Path) -> Record:
    """The document in the present format, with its arrays in place."""
    with path.open("rb") as file:
        preamble = file.read(_PREAMBLE.size)
        if not preamble.startswith(_SIGNATURE):
            raise UnknownFormatError(f"{path} is not a file saved by skdensity_trees.")
        require(len(preamble) == _PREAMBLE.size, "it is truncated")
        _, version, text_size = _PREAMBLE.unpack(preamble)
        if version > FORMAT_VERSION:
            raise UnknownFormatError(
                f"{path} has format {version}, and this release reads up to format "
                f"{FORMAT_VERSION}. Upgrade skdensity_trees."
            )
        require(version > 0, "it has no format version")
        body = _Body(file, zlib.crc32(preamble))
        text = body.read(np.dtype(np.uint8), [text_size]).tobytes()
        document = json.loads(text.decode(), object_hook=body.fill_in)
        require(body.n_left == 0, "it is longer than its contents")
        require(file.read() == _CHECKSUM.pack(body.checksum), "its checksum does not match")
    if version == 1:
        document["columns"]["codecs"] = upgrade_codecs(document["columns"]["codecs"])
    if version <= 2:
        upgrade_encoders(document)
    return document


class _Body:
    """What lies between the preamble and the checksum, read in order."""

    def __init__(self, file: BinaryIO, checksum: int) -> None:
        self.file: Any = file
        self.checksum = checksum
        self.n_left = os.fstat(file.fileno()).st_size - _PREAMBLE.size - _CHECKSUM.size

    def read(self, dtype: np.dtype, shape: list[int]) -> np.ndarray:
        require(all(type(size) is int and size >= 0 for size in shape), "an array has a bad shape")
        self.n_left -= math.prod(shape) * dtype.itemsize
        require(self.n_left >= 0, "it is truncated, or declares more data than it holds")
        array = np.empty(shape, dtype)
        raw = _bytes_of(array)
        require(self.file.readinto(raw) == len(raw), "it is truncated")
        self.checksum = zlib.crc32(raw, self.checksum)
        require(dtype.kind != "b" or raw.max(initial=0) <= 1, "a boolean is neither 0 nor 1")
        return array.astype(dtype.newbyteorder("="), copy=False)

    def fill_in(self, record: Record) -> Any:
        if "$array" not in record:
            return record
        require(_PLAIN_DTYPE.fullmatch(record["$array"]), "an array has a forbidden dtype")
        return self.read(np.dtype(record["$array"]), record["shape"])


def _bytes_of(array: np.ndarray) -> Any:
    return array.reshape(-1).view(np.uint8)
