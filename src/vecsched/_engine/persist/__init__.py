"""Writes the state as records, and restores it from them."""
