"""The compiler pipelines and the options of routines, which rest on private parts of numba."""

import gc

import numba
import pytest

from skdensity_trees._runtime import compiling
from skdensity_trees._runtime.pipelines import KernelCompiler

compile_as_kernel = numba.njit(pipeline_class=KernelCompiler)


@pytest.mark.parametrize("decorator", [compiling.routine, compiling.summation, compiling.formula])
def test_routines_count_no_references(decorator):
    def counts_references(decorate):
        identity = decorate(lambda array: array)
        signature = (numba.float64[::1],)
        identity.compile(signature)
        return "call void @NRT_incref" in identity.inspect_llvm(signature)

    assert counts_references(numba.njit(no_cpython_wrapper=True, no_cfunc_wrapper=True))
    assert not counts_references(decorator)


@pytest.mark.parametrize(
    ("decorator", "is_inlined"), [(compiling.routine, False), (compiling.formula, True)]
)
def test_a_routine_is_optimised_only_within_its_kernel(decorator, is_inlined):
    @decorator
    def triple(x):
        return x + x + x

    caller = compile_as_kernel(lambda x: triple(x) + 1)
    assert caller(2) == 7
    [signature] = triple.signatures
    assert " mul " not in triple.inspect_llvm(signature)
    assert " mul " in caller.inspect_llvm(signature)
    functions = caller.overloads[signature].library.get_defined_functions()
    assert any("triple" in function.name for function in functions) != is_inlined


def test_constant_arguments_share_one_compilation_of_a_routine():
    @compiling.routine
    def subtract(x, y):
        return x - y

    assert compile_as_kernel(lambda x: subtract(x, 1) * subtract(7, x) * subtract(x, -x))(3) == 48
    assert subtract.signatures == [(numba.int64, numba.int64)]


@pytest.mark.parametrize("set_collector", [gc.disable, gc.enable])
def test_compiling_leaves_the_garbage_collector_as_it_was(set_collector):
    double = compile_as_kernel(lambda x: 2 * x)
    set_collector()
    try:
        double(1)
        with pytest.raises(numba.TypingError):
            double(None)
        assert gc.isenabled() == (set_collector is gc.enable)
    finally:
        gc.enable()
