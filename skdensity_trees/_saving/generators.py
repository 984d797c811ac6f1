"""Random generators in a file, at the point in their streams that they have reached."""

from typing import Any

import numpy as np

from .._runtime.fields import Record, require

_ALGORITHMS: dict[str, Any] = {
    "MT19937": np.random.MT19937,
    "PCG64": np.random.PCG64,
    "PCG64DXSM": np.random.PCG64DXSM,
    "Philox": np.random.Philox,
    "SFC64": np.random.SFC64,
}
_MAX_POOL = 1024


def describe_generator(generator: np.random.Generator | np.random.RandomState) -> Record:
    state: Any
    if isinstance(generator, np.random.RandomState):
        state, seeds = generator.get_state(legacy=False), None
    else:
        state, seeds = generator.bit_generator.state, generator.bit_generator.seed_seq
    if state["bit_generator"] not in _ALGORITHMS:
        raise TypeError(f"A generator of kind {state['bit_generator']} cannot be saved.")
    return {
        "legacy": isinstance(generator, np.random.RandomState),
        "state": state,
        # `spawn` draws on the seed sequence, and not on the state.
        "seeds": seeds.state if isinstance(seeds, np.random.SeedSequence) else None,
    }


def restore_generator(record: Record) -> np.random.Generator | np.random.RandomState:
    state, seeds = record["state"], record["seeds"] or {}
    # NumPy reads its buffers at these places without checking them.
    in_buffers = 0 <= state["state"].get("pos", 0) <= 624 and 0 <= state.get("buffer_pos", 0) <= 4
    require(in_buffers and seeds.get("pool_size", 0) <= _MAX_POOL, "a generator is out of range")
    bits = _ALGORITHMS[state["bit_generator"]](np.random.SeedSequence(**seeds))
    if record["legacy"]:
        legacy = np.random.RandomState(bits)
        legacy.set_state(state)
        return legacy
    bits.state = state
    return np.random.Generator(bits)
