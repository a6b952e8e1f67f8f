"""Whether a demand fits given amounts, and with which GPU models and nodes. It changes no lasting state."""
