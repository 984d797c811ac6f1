"""Compile every kernel before its first use: ``python -m skdensity_trees.precompile``."""

import argparse
import gc
import multiprocessing
import os
from collections import defaultdict
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from joblib import cpu_count

from ._runtime.caching import list_cache_directories, read_cached, write_cached
from ._runtime.kernels import KERNELS
from ._runtime.targets import Target, get_host_target, list_portable_targets

# A worker takes up to 1 GB, and more than this many would wait for the largest kernel.
_MAX_WORKERS = 4


def main() -> None:
    """Run the command line."""
    options = _parse_arguments()
    target = list_portable_targets()[0] if options.portable else get_host_target()
    output_directory = options.output_directory
    directories = [output_directory] if output_directory else list_cache_directories()
    uncompiled_names = []
    for name, kernel in KERNELS.items():
        file_name = kernel.get_file_name(target)
        payload = read_cached(file_name)
        if payload is None:
            uncompiled_names.append(name)
        elif output_directory:
            _write_or_exit(file_name, payload, directories)
    print(f"Compiling {len(uncompiled_names)} of {len(KERNELS)} kernels for {target.cpu_name}.")
    for file_name, payload in _compile_in_workers(uncompiled_names, target):
        print(f"Wrote {_write_or_exit(file_name, payload, directories)}", flush=True)


def _parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="python -m skdensity_trees.precompile",
        description="Compile every kernel that has no stored machine code for this processor.",
    )
    parser.add_argument(
        "--portable",
        action="store_true",
        help="compile for x86-64-v3 or a generic processor, as the package's build does",
    )
    parser.add_argument(
        "--output-directory",
        type=Path,
        help="write every kernel's file here (default: the first writable cache directory)",
    )
    return parser.parse_args()


def _write_or_exit(file_name: str, payload: bytes, directories: list[Path]) -> Path:
    path = write_cached(file_name, payload, directories)
    if path is None:
        raise SystemExit(
            f"Cannot write to {' or '.join(map(str, directories))}. "
            "Give a writable directory as NUMBA_CACHE_DIR or --output-directory."
        )
    return path


def _compile_in_workers(names: list[str], target: Target) -> Iterator[tuple[str, bytes]]:
    """Yield the file name and the payload of each kernel in `names`."""
    # The kernels of a module share routines, which a worker types and lowers only once.
    names_by_module = defaultdict(list)
    for name in names:
        names_by_module[KERNELS[name].__module__].append(name)
    batches = sorted(names_by_module.values(), key=_estimate_cost, reverse=True)
    # numba reads these at import, so the workers are spawned and not forked.
    os.environ["NUMBA_CPU_NAME"] = target.cpu_name
    os.environ["NUMBA_CPU_FEATURES"] = target.features
    os.environ["NUMBA_DISABLE_JIT"] = "0"
    context = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(min(cpu_count(), _MAX_WORKERS), context) as pool:
        for files in pool.map(_compile_batch, batches):
            yield from files


def _estimate_cost(names: list[str]) -> int:
    """Return a number that grows with the bytecode of the kernels and of their routines."""
    return sum(len(KERNELS[name].describe()) for name in names)


def _compile_batch(names: list[str]) -> list[tuple[str, bytes]]:
    gc.disable()  # The compiler's objects stay alive, so a search for cycles frees little.
    target = get_host_target()
    return [
        (KERNELS[name].get_file_name(target), KERNELS[name].compile_payload()) for name in names
    ]


if __name__ == "__main__":
    main()
