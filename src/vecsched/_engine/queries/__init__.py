"""Reads the tables for statuses, statistics and explanations."""
