"""The service: a store, a lease and an HTTP API round one `Scheduler`. docs/service.md is its manual."""
