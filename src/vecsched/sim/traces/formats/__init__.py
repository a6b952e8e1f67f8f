"""The trace readers that vecsched ships. Each is an entry point in the group `vecsched.traces`."""
