"""The scheduler's five promises, checked on random fleets through the public API and without a model."""
