"""Random scenarios: the engine against the reference model, and against its own promises."""
