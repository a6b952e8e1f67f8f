"""Scorers, which rank clusters or nodes inside the tick. Importing this loads numba."""

from vecsched.kernels._named import scorer_named
from vecsched.kernels._scorer import CPU, DISK, GPU, MEMORY, Scorer, scorer
from vecsched.kernels._shipped import least_fragmentation, pack, spread

__all__ = [
    "CPU",
    "DISK",
    "GPU",
    "MEMORY",
    "Scorer",
    "least_fragmentation",
    "pack",
    "scorer",
    "scorer_named",
    "spread",
]
