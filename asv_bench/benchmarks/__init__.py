"""Benchmarks of the engine on synthetic workloads, run by asv."""
