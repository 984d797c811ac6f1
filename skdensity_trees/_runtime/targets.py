"""The processors for which machine code is generated."""

from typing import NamedTuple

from numba.core.registry import cpu_target


class Target(NamedTuple):
    """A processor as LLVM names it, in the form of `NUMBA_CPU_NAME` and `NUMBA_CPU_FEATURES`."""

    cpu_name: str
    features: str


# Every extension of the level is listed, because this list is what the host is checked against.
_X86_64_V3 = Target(
    "x86-64-v3",
    "+64bit,+avx,+avx2,+bmi,+bmi2,+cmov,+crc32,+cx16,+cx8,+f16c,+fma,+fxsr,+lzcnt,+mmx,+movbe,"
    "+popcnt,+sahf,+sse,+sse2,+sse3,+sse4.1,+sse4.2,+ssse3,+xsave",
)
_GENERIC = Target("generic", "")


def get_host_target() -> Target:
    """Return the target that numba compiles for in this process."""
    _, cpu_name, features = cpu_target.target_context.codegen().magic_tuple()
    return Target(cpu_name, features)


def list_portable_targets() -> list[Target]:
    """Return the targets of wheels whose features the host has, the fastest first."""
    host_features = get_host_target().features.split(",")
    has_x86_64_v3 = set(_X86_64_V3.features.split(",")).issubset(host_features)
    return [_X86_64_V3, _GENERIC] if has_x86_64_v3 else [_GENERIC]
