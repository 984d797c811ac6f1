"""Sending data to a Dask cluster once, rather than with every task.

joblib does so only for a bare array or frame, and forgets it after each call.
"""

import copy
from collections import Counter
from collections.abc import Sequence
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np


class Resident:
    """An argument that never changes, so that a cluster may keep it for as long as it lives."""


_futures: WeakKeyDictionary[Resident, Any] = WeakKeyDictionary()


def scatter_shared(
    client: Any, tasks: Sequence[tuple[Any, ...]], n_workers: int
) -> list[tuple[Any, ...]]:
    """The tasks, with a future in place of each argument that several of them take."""
    arguments = {id(argument): argument for task in tasks for argument in task}
    n_uses = Counter(id(argument) for task in tasks for argument in task)
    for key, argument in arguments.items():
        if n_uses[key] > 1 and argument is not None and not np.isscalar(argument):
            arguments[key] = _scatter(client, argument, broadcast=n_uses[key] >= n_workers)
    return [tuple(arguments[id(argument)] for argument in task) for task in tasks]


def _scatter(client: Any, argument: Any, broadcast: bool) -> Any:
    def send(value: Any) -> Any:
        # Dask would take a bare tuple apart.
        return client.scatter([value], broadcast=broadcast, hash=False)[0]

    if not isinstance(argument, Resident):
        return send(argument)
    future = _futures.get(argument)
    if future is None or future.client is not client or future.status != "finished":
        # A worker in this process would keep the original alive, and with it the future.
        future = _futures[argument] = send(copy.copy(argument))
    return future
