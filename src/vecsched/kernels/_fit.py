"""The bulk fit matrix."""

import numba
import numpy as np
from numpy.typing import NDArray

from vecsched.kernels._compile import cached


def _fit_matrix(
    needs: NDArray[np.int64],
    gpus: NDArray[np.int64],
    starts: NDArray[np.int64],
    tables: NDArray[np.int32],
    free: NDArray[np.int64],
    kinds: NDArray[np.int32],
) -> NDArray[np.bool_]:
    """Test totals, node shapes and the first GPU pod set's models, for each demand on each cluster.

    A demand's table, which starts at its item of `starts`, is that of a `Test` in the engine. `gpus` is
    that pod set's total. An unhealthy cluster's kind is -1.
    """
    matrix = np.zeros((len(needs), len(free)), np.bool_)
    for demand in range(len(needs)):
        need, table = needs[demand], tables[starts[demand] :]
        for cluster in range(len(free)):
            at = -1 if kinds[cluster] < 0 else table[kinds[cluster]]
            if at < 0:
                continue
            has_total, has_model = True, gpus[demand] == 0
            for axis in range(len(need)):
                has_total &= (need[axis] == 0) | (need[axis] <= free[cluster, axis])
            for choice in range(0 if has_model else table[at]):
                has_model |= free[cluster, table[at + 1 + choice]] >= gpus[demand]
            matrix[demand, cluster] = has_total & has_model
    return matrix


fit_matrix = cached(numba.njit, _fit_matrix)
