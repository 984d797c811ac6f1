"""An edit changes the file names of exactly the kernels whose machine code it may change."""

import llvmlite
import numba
import pytest

from skdensity_trees._runtime.targets import Target, get_host_target

from .helpers import call_and_detect_compilation

LIBRARY_SOURCE = """
OFFSET = 100

@formula
def add_offset(x):
    return x + OFFSET
"""
SOURCE = '''
import sys
library = sys.modules["skdensity_trees.library"]
FACTOR = 2
TABLE = np.array([10, 20])
UNUSED = 1

class Box(NamedTuple):
    """A value and its index."""
    value: int
    index: int

    def describe(self):
        return "box"

class Range(NamedTuple):
    low: int
    high: int = 50

@intrinsic
def negate(typing_context, x):
    def generate(context, builder, signature, arguments):
        return builder.neg(arguments[0])
    return x(x), generate

@register_jitable
def square(x):
    return x**2

@routine
def scale(x, extra=0):
    if x > 0:
        x = FACTOR * x
        x += 7
    return x + extra

@kernel
def scale_box(box: Box) -> int:
    """Return the scaled value."""
    return library.add_offset(scale(box.value)) + TABLE[box.index]

@kernel
def negate_square(x: int) -> int:
    return negate(square(x)) + Range(x).high
'''
EDITS = {
    "docstring": ('"""Return the scaled value."""', '"""Other text."""', set()),
    "new docstring": ("extra=0):", 'extra=0):\n    """Scale x."""', set()),
    "line numbers": ("FACTOR = 2", "\n\n# A comment.\nFACTOR = 2", set()),
    "unused constant": ("UNUSED = 1", "UNUSED = 2", set()),
    "method": ('return "box"', 'return "other"', set()),
    "routine": ("FACTOR * x", "FACTOR + x", {"scale_box"}),
    "literal": ("x += 7", "x += 7.0", {"scale_box"}),
    "indentation": ("        x += 7", "    x += 7", {"scale_box"}),
    "default argument": ("extra=0", "extra=1", {"scale_box"}),
    "decorator": ("@routine", "@summation", {"scale_box"}),
    "constant": ("FACTOR = 2", "FACTOR = 3", {"scale_box"}),
    "array": ("[10, 20]", "[10, 21]", {"scale_box"}),
    "constant of another module": ("OFFSET = 100", "OFFSET = 200", {"scale_box"}),
    "field order": ("value: int\n    index: int", "index: int\n    value: int", {"scale_box"}),
    "field type": ("value: int", "value: float", {"scale_box"}),
    "field default": ("high: int = 50", "high: int = 60", {"negate_square"}),
    "signature": ("(x: int)", "(x: np.int32)", {"negate_square"}),
    "intrinsic": ("builder.neg", "builder.not_", {"negate_square"}),
    "jitable function": ("x**2", "x**3", {"negate_square"}),
    "NumPy function": ("negate(square(x))", "np.abs(square(x))", {"negate_square"}),
}


def import_edited(import_source, old="", new=""):
    assert old in LIBRARY_SOURCE + SOURCE
    import_source(LIBRARY_SOURCE.replace(old, new), "library")
    return import_source(SOURCE.replace(old, new))


def get_file_names(module):
    kernels = (module.scale_box, module.negate_square)
    return {kernel.__name__: kernel.get_file_name(get_host_target()) for kernel in kernels}


@pytest.mark.parametrize(("old", "new", "expected"), EDITS.values(), ids=EDITS)
def test_an_edit_invalidates_only_the_kernels_that_contain_it(import_source, old, new, expected):
    before = get_file_names(import_edited(import_source))
    after = get_file_names(import_edited(import_source, old, new))
    assert {name for name in before if before[name] != after[name]} == expected


def test_stale_code_never_runs_and_current_code_is_loaded(import_source):
    for factor, is_new in [(2, True), (2, False), (3, True), (3, False), (4, True)]:
        probe = import_edited(import_source, "FACTOR = 2", f"FACTOR = {factor}")
        result = call_and_detect_compilation(probe.scale_box, probe.Box(5, 1))
        assert result == (factor * 5 + 7 + 100 + 20, is_new)


@pytest.mark.parametrize(
    ("owner", "name", "value"),
    [
        (numba, "__version__", "0.0.1"),
        (numba.config, "BOUNDSCHECK", 1),
        (llvmlite, "__version__", "0.0.1"),
    ],
)
def test_another_compiler_has_other_files(import_source, monkeypatch, owner, name, value):
    probe = import_edited(import_source)
    before = get_file_names(probe)
    monkeypatch.setattr(owner, name, value)
    assert set(before.values()).isdisjoint(get_file_names(probe).values())


def test_another_target_has_other_files(import_source):
    kernel = import_edited(import_source).scale_box
    targets = [Target("one", "+avx"), Target("one", "-avx"), Target("two", "+avx")]
    assert len({kernel.get_file_name(target) for target in targets}) == 3


def test_a_global_of_an_unknown_type_is_rejected(import_source):
    probe = import_edited(import_source, "FACTOR = 2", "FACTOR = object()")
    with pytest.raises(TypeError, match="has no fingerprint"):
        probe.scale_box.describe()
