"""Three columns that depend on each other where no two show it, as in an exclusive-or.

Each column is reduced to whether it leaves its commonest state. If one of three is independent of
the other two together, their third central moment is 0 but for chance.
"""

import numpy as np

from .._runtime.compiling import formula, kernel
from .._runtime.signatures import Matrix, Mutable, Vector
from .instructions import count_bits

# A triple must stand out by this many nats more than the luck of choosing it.
_MARGIN = 3.0


def find_interactions(marks: np.ndarray) -> np.ndarray:
    """For each column that has one, its clearest triple: shape (n_triples, 3).

    `marks` has shape (n_columns, n_rows).
    """
    n_columns, n_rows = marks.shape
    bits = np.zeros((n_columns, n_rows // 64 + 1), np.uint64)
    packed = np.packbits(marks, axis=1)
    bits.view(np.uint8)[:, : packed.shape[1]] = packed
    least = 2 * (np.log(n_columns**3 / 6) + _MARGIN)
    triples = np.full((n_columns, 3), -1)
    _scan(bits, n_rows, np.empty((n_columns, n_columns)), np.full(n_columns, least), triples)
    return np.unique(triples[triples[:, 0] >= 0], axis=0)


@kernel
def _scan(
    bits: Matrix[np.uint64],
    n_rows: int,
    shares: Mutable[Matrix[float]],
    best: Mutable[Vector[float]],
    triples: Mutable[Matrix[int]],
) -> None:
    """`best` has the squared z-score that each column's triple must beat."""
    for a in range(len(bits)):
        for b in range(a + 1):
            shares[a, b] = _count_shared(bits[a], bits[b], bits[b]) / n_rows
    for a in range(len(bits)):
        for b in range(a):
            for c in range(b):
                p, q, r = shares[a, a], shares[b, b], shares[c, c]
                ab, ac, bc = shares[a, b] - p * q, shares[a, c] - p * r, shares[b, c] - q * r
                u, v, w = p * (1 - p), q * (1 - q), r * (1 - r)
                # The squared correlation of the pair that is second most correlated.
                one, two, three = ab * ab * w, ac * ac * v, bc * bc * u
                middle = max(min(one, two), min(max(one, two), three))
                if n_rows * u * v * w < 1 or n_rows * middle > 9 * u * v * w:
                    continue
                moment = _count_shared(bits[a], bits[b], bits[c]) / n_rows
                moment -= p * q * r + p * bc + q * ac + r * ab
                square = n_rows * moment * moment / (u * v * w)
                for column in (a, b, c):
                    if square > best[column]:
                        best[column] = square
                        triples[column, 0], triples[column, 1], triples[column, 2] = a, b, c


@formula
def _count_shared(a: np.ndarray, b: np.ndarray, c: np.ndarray) -> int:
    count = 0
    for word in range(len(a)):
        count += count_bits(a[word] & b[word] & c[word])
    return count
