"""Searches over replays of one log, for the fewest nodes or the best queue settings that meet targets."""
