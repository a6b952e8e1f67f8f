"""Applies changes of queues, tenants, clusters, nodes and workers to the tables."""
