"""A worker: an agent that dials the service, and an executor that runs what it is given."""
