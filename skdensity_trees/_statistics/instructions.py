"""Machine instructions that numba does not expose, and logarithms that vectorise."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from .._runtime.compiling import formula


@intrinsic
def count_bits(typing_context: Any, word: Any) -> Any:
    """The number of set bits of a uint64."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.ctpop(arguments[0])

    return types.int64(types.uint64), generate


@intrinsic
def lowest_bit(typing_context: Any, word: Any) -> Any:
    """The position of the lowest set bit of a uint64."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.cttz(arguments[0], ir.Constant(ir.IntType(1), 0))

    return types.int64(types.uint64), generate


@intrinsic
def match_64_bytes(typing_context: Any, cells: Any, start: Any, value: Any) -> Any:
    """A word whose bit i says whether ``cells[start + i] == value``. Bounds are not checked."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        vector = ir.VectorType(ir.IntType(8), 64)
        data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
        address = builder.bitcast(builder.gep(data, [arguments[1]]), vector.as_pointer())
        first = builder.insert_element(vector(None), arguments[2], ir.IntType(32)(0))
        repeated = builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), 64)(None))
        equal = builder.icmp_unsigned("==", builder.load(address, align=1), repeated)
        return builder.bitcast(equal, ir.IntType(64))

    return types.uint64(cells, types.int64, types.uint8), generate


@intrinsic
def transpose_8_by_8(
    typing_context: Any, source: Any, start: Any, stride: Any, target: Any, place: Any, step: Any
) -> Any:
    """Copy a square of bytes between two C-ordered arrays, turning it. Bounds are not checked.

    Its lines begin at ``start + i * stride`` in the source, and ``place + i * step`` in the target.
    """

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        word, lane = ir.IntType(64), ir.IntType(32)
        words, square = ir.VectorType(word, 8), ir.VectorType(ir.IntType(8), 64)

        def line(first: int, number: int) -> Any:
            array, offset, gap = arguments[first : first + 3]
            data = context.make_array(signature.args[first])(context, builder, array).data
            offset = builder.add(offset, builder.mul(gap, word(number)))
            return builder.bitcast(builder.gep(data, [offset]), word.as_pointer())

        lines = words(None)
        for number in range(8):
            loaded = builder.load(line(0, number), align=1)
            lines = builder.insert_element(lines, loaded, lane(number))
        cells = builder.bitcast(lines, square)
        order = ir.VectorType(lane, 64)([k % 8 * 8 + k // 8 for k in range(64)])
        turned = builder.bitcast(builder.shuffle_vector(cells, cells, order), words)
        for number in range(8):
            builder.store(builder.extract_element(turned, lane(number)), line(3, number), align=1)

    return types.void(source, types.int64, types.int64, target, types.int64, types.int64), generate


@formula
def without_lowest_bit(word: np.uint64) -> np.uint64:
    return word & (word - np.uint64(1))


@formula
def scramble(bits: np.uint64) -> np.uint64:
    """SplitMix64's output function: one to one, and every bit changes half of the others."""
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return bits ^ (bits >> np.uint64(31))


@formula
def uniform_at(seed: int, count: int) -> float:
    """Output number `count` of the SplitMix64 generator, which needs no state between draws."""
    bits = scramble(np.uint64(seed) + np.uint64(count) * np.uint64(0x9E3779B97F4A7C15))
    return np.int64(bits >> np.uint64(11)) * 2.0**-53


@formula
def vector_log(x: float) -> float:
    """The logarithm of a positive, normal float, to rounding error.

    A call to the system's ``log`` keeps a loop scalar, and several times slower.
    """
    # x = 2**exponent * mantissa, with the mantissa between sqrt(1/2) and sqrt(2).
    bits = np.float64(x).view(np.int64)
    exponent = (bits - 0x3FE6A09E667F3BCD) >> 52
    mantissa = np.int64(bits - (exponent << 52)).view(np.float64)
    # log(mantissa) = 2 atanh(s), by its series.
    s = (mantissa - 1.0) / (mantissa + 1.0)
    z = s * s
    high = 2 / 11 + z * (2 / 13 + z * (2 / 15 + z * (2 / 17)))
    series = 2.0 + z * (2 / 3 + z * (2 / 5 + z * (2 / 7 + z * (2 / 9 + z * high))))
    return np.int32(exponent) * 0.6931471805599453 + s * series


@formula
def log_of(probability: float) -> float:
    """`vector_log`, with -inf below the smallest normal float."""
    return vector_log(probability) if probability > 2.3e-308 else -np.inf


@formula
def vector_exp(x: float) -> float:
    """exp(x) for x up to 700, to rounding error; 0 below -700."""
    # x = exponent * log(2) + rest, with log(2) in two parts so that `rest` is exact.
    exponent = np.rint(max(x, -700.0) * 1.4426950408889634)
    rest = max(x, -700.0) - exponent * 0.6931471803691238 - exponent * 1.9082149292705877e-10
    series = 1.0
    for order in range(13, 0, -1):
        series = 1.0 + series * rest * (1 / order)
    scale = np.int64((np.int64(np.int32(exponent)) + 1023) << 52).view(np.float64)
    return series * scale if x > -700.0 else 0.0


@formula
def x_log_x(x: float) -> float:
    """x log x, and 0 where rounding has left a count at or below 0."""
    return x * vector_log(x) if x > 1e-300 else 0.0


@formula
def log_gamma(x: float) -> float:
    """log Γ(x) to about 1e-4, by Stirling's series at x + 2. Enough to compare structures."""
    z = x + 2.0
    series = (z - 0.5) * vector_log(z) - z + 0.9189385332046727 + 1.0 / (12.0 * z + 0.4 / z)
    return series - vector_log(x * (x + 1.0))
