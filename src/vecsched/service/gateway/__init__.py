"""The gateway: several shards behind one address. docs/shards.md is its manual, and `routes` its map."""
