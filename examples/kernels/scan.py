"""The linear recurrence of a state-space model."""

import nki
import nki.isa as nisa
import nki.language as nl


@nki.jit
def decaying_sum(log_decay, x, chunk=512):
    """`h[:, t] = exp(log_decay[:, t]) * h[:, t - 1] + x[:, t]`, a chunk of time at once."""
    channels, length = x.shape
    result = nl.ndarray(x.shape, dtype=x.dtype, buffer=nl.shared_hbm)
    for c in range(0, channels, nl.tile_size.pmax):
        rows = slice(c, min(c + nl.tile_size.pmax, channels))
        state = 0.0
        for t in nl.sequential_range(0, length, chunk):
            times = slice(t, min(t + chunk, length))
            decay = nl.exp(nl.load(log_decay[rows, times]), dtype=nl.float32)
            states = nl.empty_like(decay)
            nisa.tensor_tensor_scan(
                states, decay, nl.load(x[rows, times]), state, nl.multiply, nl.add
            )
            nl.store(result[rows, times], value=states)
            state = states[:, -1]
    return result
