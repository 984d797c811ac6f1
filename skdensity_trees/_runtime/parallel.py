"""Independent tasks, spread over the workers that joblib is configured for."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from multiprocessing.pool import ThreadPool
from typing import Any

import numba
from joblib.parallel import ThreadingBackend, get_active_backend, parallel_config
from sklearn import config_context, get_config
from sklearn.utils.parallel import Parallel, delayed

from .cluster import scatter_shared
from .progress import Progress

# Fewer simple operations than this gain less than it takes to start threads and to wake them.
_WORK_WORTH_A_POOL = 1e7


def count_workers(n_jobs: int | None, work: float = float("inf")) -> int:
    """How many workers to give a job of `work` simple operations."""
    if work < _WORK_WORTH_A_POOL or n_jobs == 1:
        return 1
    # joblib.effective_n_jobs would ask loky, which gives a daemonic process no workers.
    backend, _ = get_active_backend(prefer="threads")
    _, configured = get_active_backend()
    n_workers = backend.effective_n_jobs(configured if n_jobs is None else n_jobs)
    if backend.nesting_level and getattr(backend, "uses_threads", False):
        # Inside one of its processes, joblib sets this variable to that process's share of cores.
        return min(n_workers, numba.config.NUMBA_NUM_THREADS)
    return n_workers


def run_tasks[Result](
    function: Callable[..., Result],
    tasks: Sequence[tuple[Any, ...]],
    n_jobs: int | None,
    *,
    work: float = float("inf"),
    progress: Progress | None = None,
) -> list[Result]:
    """Call `function` on each tuple of arguments, and return the results in order.

    Data belongs in the arguments, not in `function`: a Dask cluster is sent an object that is an
    argument of several tasks only once.
    """
    n_workers = min(count_workers(n_jobs, work), len(tasks)) if len(tasks) > 1 else 1
    results: Iterable[Result]
    if n_workers == 1:
        results = (function(*task) for task in tasks)
    elif isinstance(backend := get_active_backend(prefer="threads")[0], ThreadingBackend):
        results = _in_threads(function, tasks, n_workers, backend)
    else:
        if hasattr(getattr(backend, "client", None), "scatter"):
            tasks = scatter_shared(backend.client, tasks, n_workers)
        streaming = progress is not None and progress.verbose and backend.supports_return_generator
        pool = Parallel(n_workers, return_as="generator" if streaming else "list")
        results = pool(delayed(function)(*task) for task in tasks)
    finished = []
    for result in results:
        finished.append(result)
        if progress is not None:
            progress.advance()
    return finished


def _in_threads[Result](
    function: Callable[..., Result],
    tasks: Sequence[tuple[Any, ...]],
    n_workers: int,
    backend: ThreadingBackend,
) -> Iterator[Result]:
    """joblib looks for results only every 10 ms, which is longer than many a step of EM."""
    config, (nested, n_nested) = get_config(), backend.get_nested_backend()

    def call(task: tuple[Any, ...]) -> Result:
        with config_context(**config), parallel_config(nested, n_jobs=n_nested):
            return function(*task)

    with ThreadPool(n_workers) as pool:
        for pending in [pool.apply_async(call, (task,)) for task in tasks]:
            while not pending.ready():  # Once polars is loaded, Ctrl-C does not break a wait.
                pending.wait(0.05)
            yield pending.get()
