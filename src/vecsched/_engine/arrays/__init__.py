"""Turns the configuration and demands into the numpy arrays that the tick reads. It makes no decision."""
