"""The shipped adapters for operators' kinds that need no package of their own."""
