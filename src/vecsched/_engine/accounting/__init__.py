"""What is charged to quotas, clusters and nodes, and what becomes of an action from start to end."""
