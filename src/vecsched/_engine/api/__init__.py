"""The `Engine` class and its components, which connect Python objects to the tables."""
