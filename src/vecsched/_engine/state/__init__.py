"""The structs that hold the engine's state, and the functions that reach into them."""
