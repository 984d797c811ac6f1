"""`save` and `load`. Each estimator describes itself, so this module imports none of them."""

import os
from pathlib import Path
from typing import Any

from .._columns.encoder import Encoder
from .._runtime.fields import Record, require
from .archive import UnknownFormatError, read_archive, write_archive
from .encoders import describe_encoder, restore_encoder
from .values import Values

VALUES = Values({})
# What a document of the wrong form makes Python, NumPy or pandas raise.
_MALFORMED = (ValueError, TypeError, LookupError, AttributeError, ArithmeticError, RecursionError)


def savable[Estimator: "SaveMixin"](estimator: type[Estimator]) -> type[Estimator]:
    """Let files name this class. Its name must then never change."""
    VALUES.estimators[estimator.__name__] = estimator
    return estimator


class SaveMixin:
    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the fitted estimator to a file that :func:`~skdensity_trees.load` opens.

        The file holds no pickled code, and opens in every later release. See :ref:`saving`.

        Parameters
        ----------
        path : str or path-like
            Used as it is, with no suffix added. A file that is already there is replaced in one
            step, and stays whole if saving fails. A symbolic link is followed.

        Raises
        ------
        OSError
            If the folder is missing, or the path holds a read-only file or anything but a
            regular file.
        """
        encoder, record = describe_fitted(self)
        write_archive(
            Path(path), {"columns": describe_encoder(encoder, VALUES), "estimator": record}
        )

    def _describe(self) -> tuple[Encoder, Record]:
        """The encoder, and what was fitted that cannot be worked out again."""
        raise NotImplementedError

    def _restore(self, record: Record, encoder: Encoder) -> None:
        """Undo `_describe`, taking nothing on trust."""
        raise NotImplementedError


def describe_fitted(estimator: SaveMixin) -> tuple[Encoder, Record]:
    encoder, record = estimator._describe()
    return encoder, VALUES.describe_estimator(estimator) | record


def restore_fitted(record: Record, encoder: Encoder, kind: type) -> Any:
    estimator = VALUES.restore_estimator(record)
    require(isinstance(estimator, kind), "an estimator stands where a density belongs")
    estimator._restore(record, encoder)
    return estimator


def load(path: str | os.PathLike[str]) -> Any:
    """Open a file that an estimator's ``save`` wrote, in this release or an earlier one.

    No code from the file is run. See :ref:`saving`.

    Parameters
    ----------
    path : str or path-like
        The file.

    Returns
    -------
    estimator : estimator
        Fitted, and of the class that was saved.

    Raises
    ------
    ValueError
        If the file is truncated, inconsistent, of another kind or of a newer format.

    Examples
    --------
    >>> import tempfile
    >>> from skdensity_trees import RPTDensity, load
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     RPTDensity(max_parents=2).fit([["sun"], ["rain"]]).save(f"{folder}/sky.skdt")
    ...     load(f"{folder}/sky.skdt")
    RPTDensity(max_parents=2)
    """
    file = Path(path)
    try:
        document = read_archive(file)
        encoder = restore_encoder(document["columns"], VALUES)
        return restore_fitted(document["estimator"], encoder, SaveMixin)
    except UnknownFormatError:
        raise
    except _MALFORMED as error:
        fault = f"{error} is missing or unknown" if isinstance(error, KeyError) else error
        raise ValueError(f"{file} is damaged: {fault}.") from error
