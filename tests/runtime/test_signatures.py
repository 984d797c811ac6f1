"""Each kernel has the one signature that its annotations declare."""

import ast
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numba
import numpy as np
import pytest

import skdensity_trees
from skdensity_trees._runtime.kernels import KERNELS, UndeclaredSignatureWarning

from .helpers import call_and_detect_compilation

SOURCE = """
class Line(NamedTuple):
    slopes: Vector[float]
    intercept: float

@kernel
def evaluate(line: Line, x: int, values: Mutable[Vector[float]]) -> float:
    for index in range(len(values)):
        values[index] = line.slopes[index] * x + line.intercept
    return values[-1]
"""


def make_read_only(array):
    array.flags.writeable = False
    return array


def test_importing_the_package_registers_every_kernel():
    package = Path(skdensity_trees.__file__).parent
    decorated_names = {
        ".".join([*path.relative_to(package).with_suffix("").parts, node.name])
        for path in package.rglob("*.py")
        for node in ast.parse(path.read_bytes()).body
        if "kernel" in map(ast.unparse, getattr(node, "decorator_list", []))
    }
    assert decorated_names
    assert set(KERNELS) == decorated_names


def test_read_only_arrays_and_narrower_scalars_use_the_declared_signature(import_source):
    probe = import_source(SOURCE)
    values = np.empty(2)
    assert probe.evaluate(probe.Line(np.array([1.0, 2.0]), 0.5), 3, values) == 6.5
    for intercept, x in [(0.5, 3), (np.float32(0.25), np.int32(-4)), (1, np.uint8(200))]:
        line = probe.Line(make_read_only(np.array([1.0, 2.0])), intercept)
        for _ in range(2):  # The second call takes numba's fast path.
            _, did_compile = call_and_detect_compilation(probe.evaluate, line, x, values)
            assert not did_compile
            assert values.tolist() == [int(x) + intercept, 2 * int(x) + intercept]


@pytest.mark.parametrize(
    ("slopes", "x", "message"),
    [
        (np.array([1, 2]), 3, r"line is .*slopes: array\(int64, 1d, C\)"),
        (np.array([1.0, 9.0, 2.0])[::2], 3, r"line is .*slopes: array\(float64, 1d, A\)"),
        (np.array([1.0, 2.0]), 2.5, "x is float64, declared int64"),
    ],
    ids=["dtype", "layout", "float for int"],
)
def test_an_undeclared_signature_warns_and_is_compiled(import_source, slopes, x, message):
    probe = import_source(SOURCE)
    with pytest.warns(UndeclaredSignatureWarning, match=f"probe.evaluate .*{message}"):
        assert probe.evaluate(probe.Line(slopes, 0.0), x, np.empty(2)) == 2 * x


def test_an_undeclared_signature_is_an_error_in_this_test_suite(import_source):
    probe = import_source(SOURCE)
    with pytest.raises(UndeclaredSignatureWarning):
        probe.evaluate(probe.Line(np.ones(2, np.float32), 0.0), 1, np.empty(2))


def test_a_read_only_array_is_never_written(import_source):
    probe = import_source(SOURCE)
    line = probe.Line(np.ones(2), 0.0)
    probe.evaluate(line, 1, np.empty(2))
    with pytest.warns(UndeclaredSignatureWarning), pytest.raises(numba.TypingError):
        probe.evaluate(line, 1, make_read_only(np.zeros(2)))


def test_a_kernel_that_writes_to_an_array_must_declare_it_mutable(import_source):
    probe = import_source(SOURCE.replace("Mutable[Vector[float]]", "Vector[float]"))
    with pytest.raises(numba.TypingError, match="readonly array"):
        probe.evaluate.compile_payload()


def test_an_array_annotation_without_dtype_is_rejected_by_name(import_source):
    probe = import_source(SOURCE.replace("slopes: Vector[float]", "slopes: np.ndarray"))
    with pytest.raises(TypeError, match=r"evaluate\(line\)\.slopes is annotated"):
        probe.evaluate.compile_payload()


def test_threads_can_make_the_first_call_together(import_source):
    probe = import_source(SOURCE)
    barrier = threading.Barrier(4)

    def call_twice(x):
        barrier.wait(30)
        return [probe.evaluate(probe.Line(np.ones(1), 0.0), x, np.empty(1)) for _ in range(2)]

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(call_twice, range(4))) == [[x, x] for x in range(4)]
