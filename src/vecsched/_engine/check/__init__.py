"""Recomputes all derived state and compares it with the tables."""
