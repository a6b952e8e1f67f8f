"""General data structures. They know nothing about scheduling."""
