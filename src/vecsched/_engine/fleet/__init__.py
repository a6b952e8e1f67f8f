"""Simple facts about the fleet: amounts, the quota tree, nodes, workers, and how clusters and queues rank."""
