"""Whether traces of a log joint, or of an ELBO, are still rising."""

import numpy as np
from scipy.special import stdtrit

MIN_STEPS = 10  # In a shorter trace, a rise is not looked for.

# On real text the rise never quite stops. It matters while the second half of a trace lies above
# the first by at least this many of its own standard deviations.
MIN_RISE = 0.5
CLEAR_RISE = 1.0  # From here, it needs no support from a comparison of the chains.
FALSE_ALARM = 0.05  # of that comparison


def are_rising(traces: np.ndarray) -> bool:
    """Whether every row of a (chain, step) array is still rising.

    A slow chain wanders, and may seem to rise by chance. But once it has settled it is as likely to
    fall, and the chains are independent. So a small rise counts if a t-test of them finds it.
    """
    n_chains, n_steps = traces.shape
    if n_steps < MIN_STEPS:
        return False
    first_half, second_half = np.array_split(traces, 2, axis=1)
    rise = second_half.mean(1) - first_half.mean(1)
    scatter = second_half.std(1)
    if (rise > CLEAR_RISE * scatter).all():
        return True
    if n_chains < 2 or (rise <= 0).any() or rise.mean() < MIN_RISE * scatter.mean():
        return False
    standard_error = rise.std(ddof=1) / np.sqrt(n_chains)
    return bool(rise.mean() > stdtrit(n_chains - 1, 1 - FALSE_ALARM) * standard_error)
