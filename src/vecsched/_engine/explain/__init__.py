"""Why an action waits, and when it is expected to start."""
